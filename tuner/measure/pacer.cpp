#include "tuner/measure/pacer.h"

namespace ks {
namespace {

// So that readings take at most a tenth of the time.
constexpr double kWorkPerReading = 9;

}  // namespace

bool Pacer::is_busy(const std::function<void()>& watch) {
  if (stopwatch_.seconds() >= next_reading_) is_busy_now();
  if (!is_busy_ || waited_ >= patience_seconds_) return is_busy_;

  waiting_since_ = seconds();
  // One quiet reading may be a gap in the other work.
  for (int quiet = 0; quiet < 2 && waited_ < patience_seconds_;) {
    watch();
    quiet = is_busy_now() ? 0 : quiet + 1;
    waited_ = stopwatch_.seconds() - *waiting_since_;
  }
  waiting_since_.reset();
  return is_busy_;
}

bool Pacer::is_busy_now() {
  is_busy_ = gauge_.is_busy && gauge_.is_busy();
  next_reading_ = stopwatch_.seconds() + kWorkPerReading * gauge_.seconds;
  return is_busy_;
}

}  // namespace ks
