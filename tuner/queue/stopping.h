#pragma once

#include <chrono>
#include <stop_token>
#include <thread>

namespace ks {

// False if a stop cut it short.
bool sleep_unless_stopped(std::chrono::milliseconds time, const std::stop_token& stop);

// Turns SIGINT, SIGTERM and SIGHUP into a stop request. It blocks them for good in the calling
// thread and all that this starts, so a program makes it first, and a library never does.
class StopSignals {
 public:
  StopSignals();

  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::jthread listener_;
};

}  // namespace ks
