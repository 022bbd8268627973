#include "tuner/worker/output_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "codegen/ir/primitives.h"

namespace ks {
namespace {

constexpr double kFar = std::numeric_limits<double>::infinity();
// The largest of many rounding differences exceeds the largest of a sample, but not by much.
constexpr double kCloseFactor = 4;
constexpr std::size_t kMostKnownSlabs = 12;
// A user's default config has passed no tests of ours, so it is trusted only where there are more.
constexpr std::int64_t kMostSlabsCheckedWhole = 32;

// The largest difference between two tensors' elements. Only rounding can make it finite.
double distance(const HostTensor& a, const HostTensor& b) {
  if (a.bytes == b.bytes) return 0;
  if (!is_floating(a.dtype)) return kFar;
  constexpr std::int64_t kChunk = 1024;
  std::array<double, kChunk> left{};
  std::array<double, kChunk> right{};
  double most = 0;
  for (std::int64_t start = 0, size = a.size(); start < size; start += kChunk) {
    const std::int64_t count = std::min(kChunk, size - start);
    const std::int64_t offset = start * size_of(a.dtype);
    apply({Op::Cast, a.dtype, DType::Float64, {&a.bytes[offset]}, left.data(), count});
    apply({Op::Cast, b.dtype, DType::Float64, {&b.bytes[offset]}, right.data(), count});
    for (std::int64_t i = 0; i < count; ++i) {
      if (std::isnan(left[i]) != std::isnan(right[i])) return kFar;
      // Of two NaNs, or equal infinities, the difference is NaN, which is never the larger.
      most = std::max(most, std::abs(left[i] - right[i]));
    }
  }
  return most;
}

}  // namespace

const HostTensor* OutputCheck::whole_answer() const {
  return expected_.slabs.count == 1 ? &expected_.known.front().second.value : nullptr;
}

std::optional<std::string> OutputCheck::mismatch(const HostTensor& values, bool is_default) {
  const Slabs& slabs = expected_.slabs;
  if (slabs.count == 1)
    return reference::mismatch(values, expected_.known.front().second, tolerance_);
  if (tolerance_) is_default = slabs.count > kMostSlabsCheckedWhole;

  std::vector<std::int64_t> order;
  for (const auto& [k, estimate] : expected_.known) order.push_back(k);
  const std::size_t known = order.size();
  for (std::int64_t k = 0; k < slabs.count && (trusted_ || !is_default); ++k) {
    if (std::find(order.begin(), order.begin() + known, k) == order.begin() + known) {
      order.push_back(k);
    }
  }

  double rounding = 0;  // The largest difference that the reference has allowed.
  for (std::size_t i = 0; i < order.size(); ++i) {
    const HostTensor got = slab_of(values, slabs, order[i]);
    const double difference = trusted_ ? distance(got, slab_of(*trusted_, slabs, order[i])) : kFar;
    if (i >= known && difference <= kCloseFactor * rounding) continue;
    if (const auto complaint = slab_mismatch(got, order[i])) {
      return fmt::format("counting from {} along axis {}, {}", order[i] * slabs.thickness,
                         slabs.axis, *complaint);
    }
    if (difference < kFar) rounding = std::max(rounding, difference);
  }
  if (!trusted_) trusted_ = values;
  return std::nullopt;
}

std::optional<std::string> OutputCheck::slab_mismatch(const HostTensor& got, std::int64_t k) {
  for (const auto& [known, estimate] : expected_.known) {
    if (known == k) return reference::mismatch(got, estimate, tolerance_);
  }
  reference::Estimate estimate = reference_->slab(node_, expected_.slabs, k);
  std::optional<std::string> complaint = reference::mismatch(got, estimate, tolerance_);
  if (expected_.known.size() < kMostKnownSlabs)
    expected_.known.emplace_back(k, std::move(estimate));
  return complaint;
}

}  // namespace ks
