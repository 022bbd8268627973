#include "runtime/files/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <istream>
#include <stdexcept>

#include "codegen/descriptor/spelling.h"
#include "runtime/files/elements.h"
#include "runtime/files/npy_header.h"

namespace ks {
namespace {

bool numpy_lacks(DType dtype) { return is_storage(dtype) && dtype != DType::Float16; }

// A descr less its byte order: "f4".
std::string type_code(DType dtype) {
  if (dtype == DType::Bool) return "b1";
  const char kind = is_a(dtype, kUnsigned) ? 'u' : is_a(dtype, kSigned) ? 'i' : 'f';
  return fmt::format("{}{}", numpy_lacks(dtype) ? 'V' : kind, size_of(dtype));
}

// The dtype in which to take the elements of a file that should hold `wanted`.
DType stored_dtype(const std::string& descr, DType wanted) {
  const std::string code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  if (code == type_code(wanted)) return wanted;
  if (numpy_lacks(wanted) && code == type_code(DType::Float32)) return DType::Float32;

  std::string found = descriptor::quote(descr);
  const auto* other = std::ranges::find_if(kDTypes, [&](const DTypeInfo& each) {
    return !numpy_lacks(each.dtype) && code == type_code(each.dtype);
  });
  if (other != kDTypes.end()) found = other->name;
  throw std::invalid_argument(fmt::format("holds {}, where {} is needed{}", found, name_of(wanted),
                                          numpy_lacks(wanted) ? " (saved as float32)" : ""));
}

void swap_byte_order(HostTensor& tensor) {
  const int width = size_of(tensor.dtype);
  for (auto element = tensor.bytes.begin(); element != tensor.bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
}

void reorder_from_fortran(HostTensor& tensor) {
  const int width = size_of(tensor.dtype);
  std::vector<std::byte> row_major(tensor.bytes.size());
  for (std::int64_t from = 0; from < tensor.size(); ++from) {
    std::int64_t to = 0;
    std::int64_t rest = from;
    for (const std::int64_t size : tensor.shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&row_major[to * width], &tensor.bytes[from * width], width);
  }
  tensor.bytes = std::move(row_major);
}

HostTensor cast(const HostTensor& source, DType dtype) {
  HostTensor result = HostTensor::zeros(dtype, source.shape);
  for (std::int64_t i = 0; i < source.size(); ++i) {
    result.set(i, Scalar::from_real(dtype, source.get(i).real()));
  }
  return result;
}

}  // namespace

HostTensor read_npy(std::istream& stream, DType dtype, std::int64_t most_bytes) {
  const NpyHeader header = read_npy_header(stream);
  const DType stored = stored_dtype(header.descr, dtype);
  HostTensor tensor = read_elements(stream, stored, header.shape, most_bytes);
  if (stream.peek() != std::istream::traits_type::eof()) {
    throw std::invalid_argument(
        fmt::format("goes on after the {} bytes of its shape", tensor.bytes.size()));
  }
  if (header.descr.starts_with('>')) swap_byte_order(tensor);
  if (header.fortran_order) reorder_from_fortran(tensor);
  if (stored != dtype) return cast(tensor, dtype);
  return tensor;
}

void write_npy(const HostTensor& tensor, const WriteBytes& write) {
  if (numpy_lacks(tensor.dtype)) return write_npy(cast(tensor, DType::Float32), write);
  const char order = size_of(tensor.dtype) == 1 ? '|' : '<';
  const std::string header =
      encode({.descr = order + type_code(tensor.dtype), .shape = tensor.shape});
  write(std::as_bytes(std::span(header)));
  write(tensor.bytes);
}

}  // namespace ks
