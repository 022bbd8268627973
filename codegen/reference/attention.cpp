// Attention in float64. A kernel's scores are off by some e, which changes each weight by a factor
// within exp(2e), and it may round the weights to the values' type.

#include <cmath>
#include <limits>

#include "codegen/ir/factors.h"
#include "codegen/reference/rows.h"

namespace ks::reference {
namespace {

constexpr double kEpsilon = std::numeric_limits<float>::epsilon();
constexpr double kLargeScore = 1e37;  // Within a few operations of overflowing.
constexpr double kOtherRoundings = 16;
constexpr double kNegligibleScore = -120;  // Below the greatest. Its weight underflows.

class Attention {
 public:
  explicit Attention(const Task& task)
      : task_(task),
        dtype_(task.operand(kValue).value.dtype),
        queries_(task.operand(kQuery), dtype_),
        keys_(task.operand(kKey), dtype_),
        values_(task.operand(kValue), dtype_),
        scale_(task.operand(kScale).value.get(0).real()),
        cap_(task.operands.size() > kCap ? task.operand(kCap).value.get(0).real() : 0),
        key_count_(task.operand(kKey).value.shape.end()[-2]) {
    for (const Estimate* operand : task.operands) batches_.push_back(batches_of(task, *operand));
  }

  Estimate run() {
    Estimate result = task_.zeros();
    std::int64_t position = 0;
    while (position < result.value.size()) {
      for (std::int64_t query = 0; query < task_.shape.end()[-2]; ++query) {
        for (const Element& element : attend(query)) ranking_.set(result, position++, element);
      }
      for (Odometer& batch : batches_) batch.advance();
    }
    return result;
  }

 private:
  struct Score {
    double value;
    double error;
  };

  // Among all the rows of an operand, that of the current batch.
  std::int64_t row_of(AttentionOperand operand, std::int64_t row) const {
    const std::int64_t rows = task_.operand(operand).value.shape.end()[-2];
    return batches_[operand].offset() * rows + (rows == 1 ? 0 : row);
  }

  Score score(std::int64_t query, std::int64_t key) const {
    const std::int64_t m = row_of(kQuery, query);
    const std::int64_t n = row_of(kKey, key);
    const std::int64_t biases = task_.operand(kBias).value.shape.back();
    const Element bias =
        ranking_.get(task_.operand(kBias), row_of(kBias, query) * biases + (biases == 1 ? 0 : key));
    const double added = ranking_.real(ranking_.rank(bias.bits));
    const auto reach = static_cast<double>(queries_.reach(m) * keys_.reach(n));
    const auto doubt = static_cast<double>(queries_.doubts[m] * keys_.reach(n) +
                                           queries_.reach(m) * keys_.doubts[n]);
    const double roundings = static_cast<double>(queries_.size_k) + kOtherRoundings;
    // Capping shrinks any error, and its own roundings are among the others.
    const double scaled = scale_ * dot(queries_[m], keys_[n], queries_.size_k);
    const double value = (cap_ == 0 ? scaled : cap_ * std::tanh(scaled / cap_)) + added;
    if (!(reach * (1 + std::abs(scale_)) < kLargeScore)) return {value, HUGE_VAL};
    return {value, std::abs(scale_) * (roundings * kEpsilon * reach + doubt) +
                       (std::isinf(added) ? 0 : kEpsilon * std::abs(added)) +
                       doubt_of(ranking_, bias, DType::Float32)};
  }

  std::vector<Element> attend(std::int64_t query) const {
    const std::int64_t seen =
        task_.node.value.bits() != 0 ? std::min(query + 1, key_count_) : key_count_;
    std::vector<Score> scores;
    double greatest = -HUGE_VAL;
    for (std::int64_t key = 0; key < seen; ++key) {
      greatest = std::max(greatest, scores.emplace_back(score(query, key)).value);
    }
    if (greatest == -HUGE_VAL) greatest = 0;

    std::vector<double> sums(values_.size_k);
    std::vector<double> magnitudes(values_.size_k);
    double total = 0;
    double score_error = 0;
    double doubt = 0;
    for (std::int64_t key = 0; key < seen; ++key) {
      const double below = scores[key].value - greatest;
      const double weight = std::exp(below);
      const double* value = values_[row_of(kValue, key)];
      total += weight;
      doubt += weight * static_cast<double>(values_.doubts[row_of(kValue, key)]);
      if (!(below + scores[key].error < kNegligibleScore))
        score_error = std::max(score_error, scores[key].error);
      for (std::int64_t f = 0; f < values_.size_k; ++f) {
        sums[f] += weight * value[f];
        magnitudes[f] += weight * std::abs(value[f]);
      }
    }

    // A masked value still meets a weight of 0, and a small weight may be rounded to 0.
    double all_values = 0;
    for (std::int64_t key = 0; key < key_count_; ++key)
      all_values += static_cast<double>(values_.reach(row_of(kValue, key)));
    const double flushed = all_values * (dtype_ == DType::Float16 ? 0x1p-24 : 0x1p-120);
    const double relative = std::expm1(2 * score_error) + std::ldexp(1, -info(dtype_).precision) +
                            kEpsilon * (2 * static_cast<double>(seen) - 2 * kNegligibleScore);
    std::vector<Element> elements;
    for (std::int64_t f = 0; f < values_.size_k; ++f) {
      const double value = total == 0 ? 0 : sums[f] / total;
      const double error =
          total == 0 ? 0 : (relative * (magnitudes[f] + doubt) + doubt) / total + flushed;
      Element& element =
          elements.emplace_back(Element{ranking_.round(value), ranking_.everything()});
      if (!std::isfinite(value + error + relative) || !(all_values < kLargeScore)) continue;
      element.interval = {.low = ranking_.rank(ranking_.round(value - error)),
                          .high = ranking_.rank(ranking_.round(value + error))};
      if (error == 0) element.interval.include(kEitherZero);
    }
    return elements;
  }

  const Task& task_;
  Ranking ranking_{DType::Float32};
  DType dtype_;
  RealRows queries_;
  RealRows keys_;
  RealRows values_;
  double scale_;
  double cap_;  // 0 if there is none.
  std::int64_t key_count_;
  std::vector<Odometer> batches_;  // By operand.
};

}  // namespace

Estimate compute_attention(const Task& task) { return Attention(task).run(); }

}  // namespace ks::reference
