#include "runtime/files/tensor_table.h"

#include <algorithm>
#include <bit>
#include <istream>
#include <stdexcept>

#include "codegen/descriptor/spelling.h"

namespace ks {

static_assert(std::endian::native == std::endian::little);

std::int64_t size_of_file(std::istream& stream) {
  const std::int64_t size = stream.seekg(0, std::ios::end).tellg();
  if (size < 0) throw std::invalid_argument("its size cannot be found");
  stream.seekg(0);
  return size;
}

std::int64_t bytes_of(DType dtype, std::span<const std::int64_t> shape) {
  std::int64_t total = std::ranges::count(shape, 0) > 0 ? 0 : size_of(dtype);
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(total, size, &total)) {
      throw std::invalid_argument("its shape is impossibly large");
    }
  }
  return total;
}

const TensorRecord& find_tensor(const TensorTable& tensors, std::string_view name) {
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  std::vector<std::string_view> names;
  for (const auto& entry : tensors) names.push_back(entry.first);
  throw std::invalid_argument(descriptor::unknown_name("tensor", name, names));
}

}  // namespace ks
