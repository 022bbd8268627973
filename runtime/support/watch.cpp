#include "runtime/support/watch.h"

#include <utility>

namespace ks {
namespace {

constexpr std::chrono::milliseconds kRestBetweenLooks(20);

thread_local Watch* latest_watch = nullptr;

}  // namespace

Watch::Watch(std::function<void()> function)
    : function_(std::move(function)), outer_(std::exchange(latest_watch, this)) {}

Watch::~Watch() { latest_watch = outer_; }

void Watch::look() {
  Watch* const watch = latest_watch;
  if (!watch || std::chrono::steady_clock::now() < watch->due_) return;
  watch->function_();
  watch->due_ = std::chrono::steady_clock::now() + kRestBetweenLooks;
}

}  // namespace ks
