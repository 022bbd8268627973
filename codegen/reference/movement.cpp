// The nodes that compute nothing but positions.

#include "codegen/reference/nodes.h"
#include "codegen/reference/places.h"
#include "codegen/reference/strided.h"

namespace ks::reference {
namespace {

// An index that is more doubtful than this may read anything, which keeps a gather's time linear.
constexpr std::int64_t kMostCandidates = 256;

Interval hull_of(const Estimate& tensor) {
  const Ranking ranking(tensor.value.dtype);
  Interval hull;
  for (std::int64_t i = 0; i < tensor.value.size(); ++i)
    hull.include(ranking.get(tensor, i).interval);
  return hull;
}

bool is_reshape(const Places::Strided& view, const Sizes& shape, const HostTensor& source) {
  const Sizes contiguous = row_major_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && view.strides[axis] != contiguous[axis]) return false;
  }
  return product(shape) == source.size();
}

Estimate strided_view(const Task& task, const Places::Strided& view) {
  const Estimate& source = task.operand(0);
  if (is_reshape(view, task.shape, source.value)) {
    Estimate result = task.take_first();
    result.value.shape = task.shape;
    return result;
  }
  const DType dtype = task.node.dtype;
  Estimate result{read_strided(&source.value.bytes[view.start * size_of(dtype)], dtype, task.shape,
                               view.strides)};
  if (source.is_exact()) return result;
  result.bounds.reserve(result.value.size());
  Odometer odometer(task.shape, view.strides);
  for (std::int64_t left = result.value.size(); left > 0; --left, odometer.advance()) {
    result.bounds.push_back(source.bounds[view.start + odometer.offset()]);
  }
  return result;
}

}  // namespace

Estimate compute_iota(const Task& task) {
  Estimate result = task.zeros();
  Places(task, task.shape, {}).for_each([&](std::int64_t position, std::int64_t value) {
    store_bits(result.value.bytes.data(), sizeof(value), position, value);
  });
  return result;
}

Estimate compute_view(const Task& task) {
  const Estimate& source = task.operand(0);
  const Places places(task, task.shape, source.value.shape);
  if (const auto view = places.as_strided()) return strided_view(task, *view);

  const Ranking ranking(task.node.dtype);
  Estimate result = task.zeros();
  std::optional<Interval> anywhere;
  places.for_each([&](std::int64_t position, std::int64_t place) {
    Element element = ranking.get(source, place);
    if (places.candidate_count(position) > kMostCandidates) {
      if (!anywhere) anywhere = hull_of(source);
      element.interval.include(*anywhere);
    } else if (!places.is_certain(position)) {
      for (const std::int64_t other : places.candidates(position)) {
        element.interval.include(ranking.get(source, other).interval);
      }
    }
    ranking.set(result, position, element);
  });
  return result;
}

Estimate compute_pad(const Task& task) {
  const Estimate& source = task.operand(0);
  const Ranking ranking(task.node.dtype);
  const Element outside{task.node.value.bits(), ranking.point(task.node.value.bits())};
  Estimate result = task.zeros();
  Places(task, task.shape, source.value.shape)
      .for_each([&](std::int64_t position, std::int64_t place) {
        ranking.set(result, position,
                    place == Places::kOutside ? outside : ranking.get(source, place));
      });
  return result;
}

Estimate compute_concat(const Task& task) {
  const Ranking ranking(task.node.dtype);
  const int axis = task.node.axes[0];
  const std::int64_t rows = product(std::span(task.shape).first(axis));
  Estimate result = task.zeros();
  Sizes lengths;
  for (const Estimate* piece : task.operands) {
    lengths.push_back(product(std::span(piece->value.shape).subspan(axis)));
  }
  for (std::int64_t row = 0, position = 0; row < rows; ++row) {
    for (std::size_t k = 0; k < lengths.size(); ++k) {
      for (std::int64_t i = row * lengths[k]; i < (row + 1) * lengths[k]; ++i) {
        ranking.set(result, position++, ranking.get(task.operand(k), i));
      }
    }
  }
  return result;
}

}  // namespace ks::reference
