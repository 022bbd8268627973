#pragma once

#include <chrono>
#include <functional>

namespace ks {

// How a front end keeps an eye on a thread that it has lent us. While one lives, the thread's long
// waits call its function many times a second, and that abandons the work by throwing, as for
// Ctrl-C. What it throws must not be a std::runtime_error, which would pass for the work's failure.
class Watch {
 public:
  explicit Watch(std::function<void()> function);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // Calls the function of this thread's latest watch, if there is one and it is due.
  static void look();

 private:
  std::function<void()> function_;
  std::chrono::steady_clock::time_point due_;
  Watch* outer_;
};

}  // namespace ks
