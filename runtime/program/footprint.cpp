#include "runtime/program/footprint.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

namespace ks {
namespace {

// Decides whether a number is a sum of steps, each taken a limited number of times.
class StepSums {
 public:
  void allow(std::int64_t step, std::int64_t times) {
    if (step > 0 && times > 0) times_[step] += times;
  }

  void allow(const Footprint& footprint) {
    for (std::size_t axis = 0; axis < footprint.shape.size(); ++axis) {
      allow(footprint.strides[axis] * footprint.element_bytes, footprint.shape[axis] - 1);
    }
    allow(1, footprint.element_bytes - 1);
  }

  bool may_reach(std::int64_t total) { return may_reach(total, times_.begin()); }

 private:
  using Times = std::map<std::int64_t, std::int64_t, std::greater<>>;

  bool may_reach(std::int64_t total, Times::const_iterator first) {
    if (total == 0 || --budget_ < 0) return true;
    if (total < 0 || first == times_.end()) return false;
    const auto [step, times] = *first;
    std::int64_t rest = 0;
    std::int64_t unit = step;
    for (auto smaller = std::next(first); smaller != times_.end(); ++smaller) {
      rest += smaller->first * smaller->second;
      unit = std::gcd(unit, smaller->first);
    }
    if (total % unit != 0) return false;
    for (std::int64_t taken = std::min(times, total / step);
         taken >= 0 && total - taken * step <= rest; --taken) {
      if (may_reach(total - taken * step, std::next(first))) return true;
    }
    return false;
  }

  Times times_;
  int budget_ = 10000;
};

}  // namespace

std::int64_t Footprint::bytes() const {
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
    last += (shape[axis] - 1) * strides[axis];
  }
  return (last + 1) * element_bytes;
}

std::vector<std::int64_t> row_major_strides(std::span<const std::int64_t> shape) {
  std::vector<std::int64_t> strides(shape.size());
  // Unsigned, since a caller's shape gets here before it has been checked.
  std::uint64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= shape[axis];
  }
  return strides;
}

bool may_overlap(const Footprint& a, const Footprint& b, std::int64_t distance) {
  if (a.bytes() == 0 || b.bytes() == 0) return false;
  // Counting forward from a's first byte and back from b's last, the two must meet.
  StepSums sums;
  sums.allow(a);
  sums.allow(b);
  return sums.may_reach(distance + b.bytes() - 1);
}

bool may_overlap_itself(const Footprint& footprint) {
  if (footprint.bytes() == 0) return false;
  std::multimap<std::int64_t, std::int64_t> size_by_stride;
  for (std::size_t axis = 0; axis < footprint.shape.size(); ++axis) {
    if (footprint.shape[axis] > 1)
      size_by_stride.emplace(footprint.strides[axis], footprint.shape[axis]);
  }
  std::int64_t last = 0;
  for (const auto& [stride, size] : size_by_stride) {
    if (stride <= last) return true;
    last += stride * (size - 1);
  }
  return false;
}

}  // namespace ks
