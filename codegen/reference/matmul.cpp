// Matrix products, summed in float64.

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "codegen/ir/factors.h"
#include "codegen/reference/accumulators.h"
#include "codegen/reference/dequantisation.h"
#include "codegen/reference/rows.h"

namespace ks::reference {
namespace {

// Beside those of the longest chain: the product itself, scales, and joining partial sums.
constexpr double kOtherRoundings = 16;
// Tensor cores align the float8 products of a short sum to some 13 bits.
constexpr long double kFloat8SumError = 0x1p-13L;

// Calls visit(position, left row, right row) for each element of the result, in an order that keeps
// some rows in the cache.
template <class Visit>
void for_each_pair(const Task& task, const Visit& visit) {
  constexpr std::int64_t kCachedRows = 8;
  Odometer left = batches_of(task, task.operand(0));
  Odometer right = batches_of(task, task.operand(1));
  const std::int64_t batches = product(std::span(task.shape).first(task.shape.size() - 2));
  const std::int64_t rows = task.shape.end()[-2];
  const std::int64_t columns = task.shape.back();
  for (std::int64_t batch = 0; batch < batches; ++batch, left.advance(), right.advance()) {
    for (std::int64_t first = 0; first < rows; first += kCachedRows) {
      for (std::int64_t n = 0; n < columns; ++n) {
        for (std::int64_t m = first; m < std::min(first + kCachedRows, rows); ++m) {
          visit((batch * rows + m) * columns + n, left.offset() * rows + m,
                right.offset() * columns + n);
        }
      }
    }
  }
}

class IntegerProduct {
 public:
  explicit IntegerProduct(const Task& task)
      : ranking_(task.node.dtype), size_k_(task.operand(0).value.shape.back()) {
    for (const std::size_t side : {0, 1}) {
      const Estimate& factor = task.operand(side);
      for (std::int64_t i = 0; i < factor.value.size(); ++i) {
        values_[side].push_back(factor.value.get(i).integer());
        if (!factor.is_exact() && !factor.bounds[i].is_point()) doubtful_[side].insert(i / size_k_);
      }
    }
  }

  Element operator()(std::int64_t m, std::int64_t n) const {
    const std::uint64_t sum =
        dot(values_[0].data() + m * size_k_, values_[1].data() + n * size_k_, size_k_);
    const std::uint64_t bits = Scalar::from_bits(ranking_.dtype(), sum).bits();
    const bool exact = !doubtful_[0].contains(m) && !doubtful_[1].contains(n);
    return {bits, exact ? ranking_.point(bits) : ranking_.everything()};
  }

 private:
  Ranking ranking_;
  std::int64_t size_k_;
  std::array<std::vector<std::uint64_t>, 2> values_;
  std::array<std::set<std::int64_t>, 2> doubtful_;  // Rows.
};

// Tensor cores add 8 terms at a time to a single chain. The bound also leaves plain chains far more
// room than terms of any but the most contrived signs need.
std::int64_t longest_chain(std::int64_t size_k) {
  return std::max(blocked_sum_depth(size_k), size_k / 8);
}

// The rows as a kernel may round them, if that is not as they are.
std::optional<RealRows> rounded(const RealRows& rows, DType dtype, DType narrow) {
  if (dtype == narrow) return std::nullopt;
  RealRows result = rows;
  for (double& value : result.values) value = Scalar::from_real(narrow, value).real();
  return result;
}

template <class T>
class RealProduct {
  using Limits = std::numeric_limits<T>;

 public:
  explicit RealProduct(const Task& task)
      : ranking_(task.node.dtype),
        dequantized_(is_dequantized(task.graph, task.node.operands[0]) ||
                     is_dequantized(task.graph, task.node.operands[1])),
        short_sums_(has_float8_codes(task.graph, task.node.operands[0]) &&
                    has_float8_codes(task.graph, task.node.operands[1])),
        narrowest_(narrowest_factor_type(task.graph, task.node)),
        misrounded_{misrounded(task, 0), misrounded(task, 1)},
        chain_(longest_chain(task.operand(0).value.shape.back())),
        a_(task.operand(0), narrowest_),
        b_(task.operand(1), narrowest_),
        narrow_a_(rounded(a_, task.operand(0).value.dtype, narrowest_)),
        narrow_b_(rounded(b_, task.operand(1).value.dtype, narrowest_)) {}

  Element operator()(std::int64_t m, std::int64_t n) const {
    const double value = dot(a_[m], b_[n], a_.size_k);
    const double other = narrow_a_ || narrow_b_ ? dot((narrow_a_ ? *narrow_a_ : a_)[m],
                                                      (narrow_b_ ? *narrow_b_ : b_)[n], a_.size_k)
                                                : value;
    const long double a = a_.reach(m);
    const long double b = b_.reach(n);
    if (!(a * b < Limits::max() / 2) || !std::isfinite(other)) return unbounded(value, other, m, n);

    // An epsilon is two roundings: tensor cores truncate, and in float64 the reference rounds too.
    const long double roundings = chain_ + kOtherRoundings;
    const long double underflow = a * b == 0 ? 0 : Limits::min() * (dequantized_ ? 1 + a + b : 1);
    long double error = roundings * (Limits::epsilon() * a * b + underflow) +
                        (short_sums_ ? kFloat8SumError * a * b : 0) + a_.doubts[m] * b +
                        a_.lengths[m] * b_.doubts[n];
    const std::array lines{a_[m], b_[n]};
    for (const int side : {0, 1}) {
      if (misrounded_[side] == Misrounded::None || a * b == 0) continue;
      error += dequantisation_error(lines[1 - side], lines[side], a_.size_k, narrowest_,
                                    misrounded_[side]) +
               2 * Scalar::from_bits(narrowest_, 1).real() * (a + b);
    }
    Element element{ranking_.round(value),
                    {.low = ranking_.rank(ranking_.round(std::min(value, other) - error)),
                     .high = ranking_.rank(ranking_.round(std::max(value, other) + error))}};
    if (error == 0) element.interval.include(kEitherZero);
    return element;
  }

 private:
  Misrounded misrounded(const Task& task, int side) const {
    if (size_of(narrowest_) != 2) return Misrounded::None;
    return misrounded_weights(task.graph, task.node.operands[side], narrowest_);
  }

  // A NaN among the terms stays one in any order, and an infinity stays one. But it may meet a
  // factor that is rounded to zero, a subnormal one that is taken for zero, or an overflow.
  Element unbounded(double value, double other, std::int64_t m, std::int64_t n) const {
    Element element{ranking_.round(value), ranking_.everything()};
    if (a_.doubts[m] + b_.doubts[n] != 0) return element;
    const long double lengths = a_.lengths[m] + b_.lengths[n];
    if (std::isnan(lengths)) element.interval = {.nan = true};
    if (std::isinf(value) && std::isinf(lengths)) {
      element.interval = ranking_.point(element.bits);
      element.interval.nan = !dequantized_ || std::isnan(other) || finite_terms_may_overflow(m, n);
    }
    return element;
  }

  bool finite_terms_may_overflow(std::int64_t m, std::int64_t n) const {
    long double sum = 0;
    for (std::int64_t k = 0; k < a_.size_k; ++k) {
      const long double term = static_cast<long double>(a_[m][k]) * b_[n][k];
      if (std::isfinite(term)) sum += std::abs(term);
    }
    return sum > Limits::max() / 2;
  }

  Ranking ranking_;
  bool dequantized_;
  bool short_sums_;
  DType narrowest_;
  std::array<Misrounded, 2> misrounded_;
  std::int64_t chain_;
  RealRows a_;
  RealRows b_;
  std::optional<RealRows> narrow_a_;
  std::optional<RealRows> narrow_b_;
};

template <class Elements>
Estimate multiply(const Task& task) {
  const Ranking ranking(task.node.dtype);
  const Elements element_at(task);
  Estimate result = task.zeros();
  for_each_pair(task, [&](std::int64_t position, std::int64_t m, std::int64_t n) {
    ranking.set(result, position, element_at(m, n));
  });
  return result;
}

}  // namespace

Estimate compute_matmul(const Task& task) {
  if (task.node.dtype == DType::Float32) return multiply<RealProduct<float>>(task);
  if (task.node.dtype == DType::Float64) return multiply<RealProduct<double>>(task);
  return multiply<IntegerProduct>(task);
}

}  // namespace ks::reference
