#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "tuner/measure/load_gauge.h"
#include "tuner/measure/stopwatch.h"

namespace ks {

// Puts off a search's timings while other work keeps the device busy, and keeps the search's clock,
// which rests meanwhile. Patience is limited, or a server's kernels would never be tuned.
class Pacer {
 public:
  Pacer(LoadGauge gauge, double patience_seconds)
      : gauge_(std::move(gauge)), patience_seconds_(patience_seconds) {}

  double seconds() const { return waiting_since_.value_or(stopwatch_.seconds() - waited_); }
  bool is_waiting() const { return waiting_since_.has_value(); }
  // Whether it has waited in vain, and the device is still busy.
  bool has_given_up() const { return is_busy_ && waited_ > 0 && waited_ >= patience_seconds_; }

  // Whether the device is busy, after waiting with what patience is left. A recent reading will do.
  // While it waits it calls `watch`, which gives up by throwing.
  bool is_busy(const std::function<void()>& watch);
  // Takes a new reading, and does not wait.
  bool is_busy_now();

 private:
  const LoadGauge gauge_;
  const double patience_seconds_;
  const Stopwatch stopwatch_;
  double waited_ = 0;
  std::optional<double> waiting_since_;  // On the search's clock.
  double next_reading_ = 0;              // On the stopwatch.
  bool is_busy_ = false;
};

}  // namespace ks
