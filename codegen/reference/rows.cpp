#include "codegen/reference/rows.h"

#include <cmath>

namespace ks::reference {

double doubt_of(const Ranking& ranking, const Element& element, DType narrow) {
  if (element.interval.is_point()) return 0;
  if (element.interval.nan) return HUGE_VAL;
  const double value = ranking.real(ranking.rank(element.bits));
  double doubt = 0;
  for (const Rank end : {element.interval.low, element.interval.high}) {
    const double real = ranking.real(end);
    doubt = std::max(
        {doubt, std::abs(real - value), std::abs(Scalar::from_real(narrow, real).real() - value)});
  }
  return std::isfinite(value) ? doubt : HUGE_VAL;
}

RealRows::RealRows(const Estimate& tensor, DType narrow) : size_k(tensor.value.shape.back()) {
  const Ranking ranking(tensor.value.dtype);
  const Sizes& shape = tensor.value.shape;
  values.reserve(tensor.value.size());
  for (std::int64_t row = 0; row < product(std::span(shape).first(shape.size() - 1)); ++row) {
    long double squares = 0;
    long double doubtful = 0;
    for (std::int64_t k = 0; k < size_k; ++k) {
      const Element element = ranking.get(tensor, row * size_k + k);
      const long double value = values.emplace_back(ranking.real(ranking.rank(element.bits)));
      const long double doubt = doubt_of(ranking, element, narrow);
      squares += value * value;
      doubtful += doubt * doubt;
    }
    lengths.push_back(std::sqrt(squares));
    doubts.push_back(std::sqrt(doubtful));
  }
}

Odometer batches_of(const Task& task, const Estimate& operand) {
  const Sizes& shape = operand.value.shape;
  Sizes strides = row_major_strides({shape.begin(), shape.end() - 2});
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return {{task.shape.begin(), task.shape.end() - 2}, strides};
}

}  // namespace ks::reference
