#include "codegen/ir/host_tensor.h"

#include <cstring>
#include <utility>

#include "codegen/ir/polynomial.h"
#include "codegen/ir/primitives.h"

namespace ks {

HostTensor HostTensor::zeros(DType dtype, std::vector<std::int64_t> shape) {
  std::int64_t bytes = size_of(dtype);
  for (const std::int64_t size : shape) bytes = polynomial::checked_multiply(bytes, size);
  return {dtype, std::move(shape), std::vector<std::byte>(bytes)};
}

Scalar HostTensor::get(std::int64_t index) const {
  return with_word_of(size_of(dtype), [&](auto word) {
    std::memcpy(&word, &bytes[index * sizeof(word)], sizeof(word));
    return Scalar::from_bits(dtype, dtype == DType::Bool ? word != 0 : word);
  });
}

void HostTensor::set(std::int64_t index, Scalar value) {
  with_word_of(size_of(dtype), [&]<class Word>(Word) {
    const auto word = static_cast<Word>(value.to(dtype).bits());
    std::memcpy(&bytes[index * sizeof(word)], &word, sizeof(word));
  });
}

}  // namespace ks
