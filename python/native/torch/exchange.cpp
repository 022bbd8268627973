#include "python/native/torch/exchange.h"

#include <nanobind/ndarray.h>

#include <stdexcept>

#include "python/native/dlpack.h"

namespace nb = nanobind;

namespace ks::python {
namespace {

// DLPackExchangeAPI, of major version 1. Its functions return 0, or -1 with a Python error set.
struct ExchangeApi {
  std::uint32_t major;
  std::uint32_t minor;
  const void* older;
  const void* allocate;
  const void* export_owned;
  const void* import_owned;
  int (*view)(void* object, nb::dlpack::dltensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

struct Exchange {
  PyTypeObject* tensor_type;
  const ExchangeApi* api;
};

Exchange find_exchange() {
  nb::object type = nb::module_::import_("torch").attr("Tensor");
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const auto* api = static_cast<const ExchangeApi*>(
      nb::isinstance<nb::capsule>(capsule) ? nb::borrow<nb::capsule>(capsule).data() : nullptr);
  if (!api || api->major != 1 || !api->view) {
    throw std::runtime_error("this PyTorch has no DLPack exchange API of version 1: upgrade it");
  }
  return {reinterpret_cast<PyTypeObject*>(type.release().ptr()), api};
}

const Exchange& exchange() {
  // The GIL guards it. A static's own lock could deadlock with the GIL, which an import releases.
  static Exchange found{};
  if (!found.api) found = find_exchange();
  return found;
}

bool is_tensor(nb::handle object) {
  return PyObject_TypeCheck(object.ptr(), exchange().tensor_type);
}

std::byte* first_element(const nb::dlpack::dltensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

TensorView view_of(const nb::dlpack::dltensor& tensor, DType dtype) {
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  return {first_element(tensor), dtype, {tensor.shape, rank}, {tensor.strides, rank}};
}

}  // namespace

TensorView view_torch_tensor(nb::handle tensor) {
  if (!is_tensor(tensor)) throw nb::type_error("a generated kernel was given what is no tensor");
  nb::dlpack::dltensor seen;
  if (exchange().api->view(tensor.ptr(), &seen) != 0) throw nb::python_error();
  const std::optional<DType> dtype = from_dlpack(seen.dtype);
  if (!dtype) throw nb::type_error("a generated kernel was given a dtype that Kernsmith lacks");
  return view_of(seen, *dtype);
}

std::optional<PlainTorchTensor> view_plain_torch_tensor(nb::handle tensor) {
  if (nb::cast<bool>(tensor.attr("requires_grad")) || nb::cast<bool>(tensor.attr("is_neg")()))
    return std::nullopt;
  nb::dlpack::dltensor seen;
  if (exchange().api->view(tensor.ptr(), &seen) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = from_dlpack(seen.dtype);
  const bool is_cuda = seen.device.device_type == nb::device::cuda::value;
  if (!seen.data || !dtype || (!is_cuda && seen.device.device_type != nb::device::cpu::value))
    return std::nullopt;
  return PlainTorchTensor{view_of(seen, *dtype),
                          is_cuda ? std::optional(seen.device.device_id) : std::nullopt};
}

std::optional<PlacedFootprint> locate_torch_tensor(nb::handle object) {
  if (!is_tensor(object)) return std::nullopt;
  nb::dlpack::dltensor seen;
  if (exchange().api->view(object.ptr(), &seen) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (!seen.data) return std::nullopt;
  return PlacedFootprint{reinterpret_cast<std::uintptr_t>(first_element(seen)),
                         {.element_bytes = (seen.dtype.bits * seen.dtype.lanes + 7) / 8,
                          .shape = {seen.shape, seen.shape + seen.ndim},
                          .strides = {seen.strides, seen.strides + seen.ndim}}};
}

Stream current_torch_stream(int gpu) {
  Stream stream = nullptr;
  if (exchange().api->current_stream(nb::device::cuda::value, gpu, &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

}  // namespace ks::python
