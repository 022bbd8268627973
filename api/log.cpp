#include "runtime/support/log.h"

#include <utility>

#include "kernsmith/kernsmith.h"
#include "runtime/support/fork.h"

namespace kernsmith::inline v2 {
namespace {

ks::ForkSafeMutex callback_mutex;

// Never destroyed, because a warning may come while the process exits.
ks::WarningHandler& current_callback() {
  static auto& callback = *new ks::WarningHandler;
  return callback;
}

void call_back(std::string_view message) {
  const std::lock_guard lock(callback_mutex);
  try {
    if (current_callback()) current_callback()(message);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a warning must not fail the work that gave it.
  }
}

}  // namespace

void set_log_callback(std::function<void(std::string_view)> callback) {
  const std::lock_guard lock(callback_mutex);
  std::swap(current_callback(), callback);
  ks::set_warning_handler(current_callback() ? call_back : ks::WarningHandler());
}

}  // namespace kernsmith::inline v2
