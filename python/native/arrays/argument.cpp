#include "python/native/arrays/argument.h"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <new>
#include <stdexcept>

#include "python/native/dlpack.h"
#include "python/native/gil.h"
#include "python/native/torch/exchange.h"
#include "runtime/device/cuda_driver.h"

namespace ks::python {
namespace {

namespace nb = nanobind;

// The types that are read with no help from their `Library`. Their subclasses are not.
enum class ArrayType : std::uint8_t { NumPy, Torch, Other };

ArrayType type_of(nb::handle array) {
  static nb::handle numpy;  // The GIL guards these.
  static nb::handle torch;
  const nb::handle type = array.type();
  if (!type.is(numpy) && !type.is(torch)) {
    const nb::str name = nb::type_name(type);
    if (name.c_str() == std::string_view("numpy.ndarray")) numpy = type;
    if (name.c_str() == std::string_view("torch.Tensor") &&
        nb::hasattr(type, "__dlpack_c_exchange_api__"))
      torch = type;
  }
  return type.is(numpy) ? ArrayType::NumPy : type.is(torch) ? ArrayType::Torch : ArrayType::Other;
}

void tell_autograd_of_write(nb::handle tensor) {
  static nb::handle increment;  // The GIL guards it.
  if (!increment)
    increment = nb::object(nb::module_::import_("torch.autograd.graph").attr("increment_version"))
                    .release();
  call_python(increment, tensor);
}

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, name, &DTypeInfo::name);
  return found == kDTypes.end() ? std::nullopt : std::optional(found->dtype);
}

Memory allocate_on_host(std::size_t bytes) {
  constexpr std::align_val_t kAlignment{256};  // As DLPack asks.
  return {static_cast<std::byte*>(::operator new(bytes, kAlignment)),
          [](std::byte* block) { ::operator delete(block, kAlignment); }};
}

}  // namespace

Argument::Argument(const Port& port, nb::handle array, nb::handle library_for,
                   StreamNumber stream) {
  const ArrayType type = type_of(array);
  if (type == ArrayType::Torch && try_view_torch(port, array, stream)) {
    dtype_ = torch_view_.dtype;
  } else if (type == ArrayType::NumPy && try_import(array, port.is_written)) {
    dtype_ = from_dlpack(array_.dtype());
  } else {
    try {
      const nb::object library = call_python(library_for, array.type());
      import_exported(port, call_python(library.attr("export"), array, stream, port.is_written));
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
      nb::raise_from(error, PyExc_ValueError, "%s cannot be used: %s", port.label.c_str(),
                     nb::str(error.value()).c_str());
    }
  }
  if (!dtype_) {
    throw std::invalid_argument(
        fmt::format("{} has a dtype that Kernsmith lacks{}", port.label,
                    port.node ? fmt::format(", and must be {}", name_of(port.node->dtype)) : ""));
  }
  // Few libraries have a type for these pairs.
  if (dtype_ == DType::UInt8 && port.node && port.node->dtype == DType::Float4E2M1x2)
    dtype_ = port.node->dtype;
  if (!torch_tensor_) locate(port);
}

Argument::Argument(const Port& port, const nb::list& values) : dtype_(port.node->dtype) {
  if (values.size() != port.values->size()) {
    throw std::invalid_argument(fmt::format("{} has {} values, but must have {}", port.label,
                                            values.size(), port.values->size()));
  }
  values_ = HostTensor::zeros(*dtype_, evaluate(port.node->shape, {}));
  value_strides_ = row_major_strides(values_.shape);
  for (std::size_t k = 0; k < values.size(); ++k) {
    std::int64_t value = 0;
    const bool is_int64 = nb::try_cast(values[k], value);
    const Scalar scalar = Scalar::from_integer(*dtype_, value);
    if (!is_int64 || scalar.integer() != value) {
      throw std::invalid_argument(
          fmt::format("element {} of {} does not fit {}", k, port.label, name_of(*dtype_)));
    }
    values_.set(k, scalar);
  }
}

bool Argument::try_view_torch(const Port& port, nb::handle tensor, StreamNumber stream) {
  const std::optional<PlainTorchTensor> plain = view_plain_torch_tensor(tensor);
  if (!plain) return false;
  if (plain->gpu) {
    const auto current = reinterpret_cast<std::uintptr_t>(current_torch_stream(*plain->gpu));
    if (port.values || stream != current) return false;
  }
  if (port.is_written) tell_autograd_of_write(tensor);
  torch_tensor_ = nb::borrow(tensor);
  torch_view_ = plain->view;
  gpu_ = plain->gpu;
  return true;
}

bool Argument::try_import(nb::handle source, bool writable) {
  if (!writable) return nb::try_cast(source, array_, false);
  nb::ndarray<> array;
  if (!nb::try_cast(source, array, false)) return false;
  array_ = nb::ndarray<nb::ro>(array);
  return true;
}

void Argument::import_exported(const Port& port, nb::handle exported) {
  const nb::object capsule = exported[0];
  const nb::object true_dtype = exported[1];
  if (!try_import(capsule, port.is_written)) {
    throw std::invalid_argument(port.label + (try_import(capsule, false)
                                                  ? " is written, but is read-only"
                                                  : " gives no DLPack capsule"));
  }
  dtype_ = true_dtype.is_none() ? from_dlpack(array_.dtype())
                                : dtype_named(nb::cast<std::string_view>(true_dtype));
}

void Argument::locate(const Port& port) {
  const int type = array_.device_type();
  // The host can read managed memory, but only after waiting for the GPU.
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value) {
    gpu_ = array_.device_id();
  } else if (type != nb::device::cpu::value && type != nb::device::cuda_host::value) {
    throw std::invalid_argument(
        fmt::format("{} is on a device of DLPack type {}, which is neither the CPU nor CUDA",
                    port.label, type));
  }
  if (gpu_ && port.values) {
    throw std::invalid_argument(
        port.label + " is a shape tensor, and must be on the host or a tuple of integers");
  }
}

TensorView Argument::view() const {
  if (torch_tensor_) return {torch_view_.data, *dtype_, torch_view_.shape, torch_view_.strides};
  if (!array_.is_valid()) {
    return {const_cast<std::byte*>(values_.bytes.data()), *dtype_, values_.shape, value_strides_};
  }
  return {const_cast<void*>(array_.data()),
          *dtype_,
          {array_.shape_ptr(), array_.ndim()},
          {array_.stride_ptr(), array_.ndim()}};
}

std::optional<int> gpu_of(const DeviceInfo& device) {
  if (!device.target.is_cuda()) return std::nullopt;
  constexpr std::string_view kGpu = "cuda:";
  if (device.name.starts_with(kGpu)) return std::stoi(device.name.substr(kGpu.size()));
  int ordinal = 0;
  while (CudaDriver::simulator().sm(ordinal) != device.target.sm) ++ordinal;
  return ordinal;
}

nb::object make_bare_array(DType dtype, const Footprint& footprint, Device& device,
                           std::optional<int> gpu) {
  const std::size_t bytes = footprint.bytes();
  return bare_array_over(gpu ? device.allocate(bytes) : allocate_on_host(bytes), dtype, footprint,
                         gpu);
}

nb::object bare_array_over(Memory shared, DType dtype, const Footprint& footprint,
                           std::optional<int> gpu) {
  auto memory = std::make_unique<Memory>(std::move(shared));
  std::byte* const data = memory->get();
  const nb::capsule owner(memory.release(),
                          [](void* held) noexcept { delete static_cast<Memory*>(held); });
  const std::vector<std::size_t> shape(footprint.shape.begin(), footprint.shape.end());
  return nb::cast(nb::ndarray<nb::array_api>(
      data, shape.size(), shape.data(), owner, footprint.strides.data(), to_dlpack(dtype),
      gpu ? nb::device::cuda::value : nb::device::cpu::value, gpu.value_or(0)));
}

}  // namespace ks::python
