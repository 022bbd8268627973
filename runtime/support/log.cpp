#include "runtime/support/log.h"

#include <cstdio>
#include <utility>

#include "runtime/support/fork.h"

namespace ks {
namespace {

ForkSafeMutex log_mutex;

// Never destroyed, because jobs are written, and may fail, while the process exits.
WarningHandler& current_handler() {
  static auto& handler = *new WarningHandler;
  return handler;
}

}  // namespace

void set_warning_handler(WarningHandler handler) {
  const std::lock_guard lock(log_mutex);
  current_handler() = std::move(handler);
}

void warn(std::string_view message) {
  std::unique_lock lock(log_mutex);
  const WarningHandler handler = current_handler();
  lock.unlock();
  if (handler) return handler(message);
  std::fprintf(stderr, "kernsmith: warning: %.*s\n", static_cast<int>(message.size()),
               message.data());
}

}  // namespace ks
