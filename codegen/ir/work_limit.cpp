#include "codegen/ir/work_limit.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace ks {
namespace {

thread_local WorkLimit* latest_limit = nullptr;

}  // namespace

WorkLimit::WorkLimit(std::int64_t steps)
    : left_(steps), limit_(steps), outer_(std::exchange(latest_limit, this)) {}

WorkLimit::~WorkLimit() { latest_limit = outer_; }

void WorkLimit::refill(std::int64_t steps) { left_ = std::min(left_ + steps, limit_); }

void WorkLimit::spend(std::size_t steps) {
  WorkLimit* const limit = latest_limit;
  if (limit == nullptr) return;
  limit->left_ -= static_cast<std::int64_t>(steps);
  if (limit->left_ < 0) throw std::invalid_argument("its sizes take too much work to simplify");
}

}  // namespace ks
