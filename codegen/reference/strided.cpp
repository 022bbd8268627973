#include "codegen/reference/strided.h"

#include <cstring>
#include <utility>

#include "codegen/ir/primitives.h"

namespace ks::reference {
namespace {

struct Axis {
  std::int64_t size = 1;
  std::int64_t stride = 0;
};

// Innermost first, with axes that continue one another merged. At least two.
std::vector<Axis> collapse(std::span<const std::int64_t> shape,
                           std::span<const std::int64_t> strides) {
  std::vector<Axis> axes;
  for (std::size_t k = shape.size(); k-- > 0;) {
    if (shape[k] == 1) continue;
    if (!axes.empty() && strides[k] == axes.back().size * axes.back().stride) {
      axes.back().size *= shape[k];
    } else {
      axes.push_back({shape[k], strides[k]});
    }
  }
  if (axes.size() < 2) axes.resize(2);
  return axes;
}

// Calls visit(position, offset) for each of `count` elements, in row-major order.
template <class Visit>
void walk(const std::vector<Axis>& axes, std::int64_t count, Visit visit) {
  const Axis column = axes[0];
  const Axis row = axes[1];
  for (std::int64_t position = 0, plane = 0; position < count; ++plane) {
    std::int64_t start = 0;
    std::int64_t rest = plane;
    for (std::size_t k = 2; k < axes.size(); rest /= axes[k++].size) {
      start += rest % axes[k].size * axes[k].stride;
    }
    for (std::int64_t i = 0; i < row.size; ++i, start += row.stride) {
      for (std::int64_t j = 0; j < column.size; ++j) visit(position++, start + j * column.stride);
    }
  }
}

}  // namespace

HostTensor read_strided(const void* memory, DType dtype, std::vector<std::int64_t> shape,
                        std::span<const std::int64_t> strides) {
  HostTensor tensor = HostTensor::zeros(dtype, std::move(shape));
  with_word_of(size_of(dtype), [&]<class Word>(Word) {
    constexpr std::int64_t kBytes = sizeof(Word);
    walk(collapse(tensor.shape, strides), tensor.size(),
         [to = tensor.bytes.data(), from = static_cast<const std::byte*>(memory)](
             std::int64_t position, std::int64_t offset) {
           std::memcpy(to + position * kBytes, from + offset * kBytes, kBytes);
         });
  });
  return tensor;
}

void write_strided(const HostTensor& tensor, void* memory, std::span<const std::int64_t> strides) {
  with_word_of(size_of(tensor.dtype), [&]<class Word>(Word) {
    constexpr std::int64_t kBytes = sizeof(Word);
    walk(collapse(tensor.shape, strides), tensor.size(),
         [to = static_cast<std::byte*>(memory), from = tensor.bytes.data()](std::int64_t position,
                                                                            std::int64_t offset) {
           std::memcpy(to + offset * kBytes, from + position * kBytes, kBytes);
         });
  });
}

}  // namespace ks::reference
