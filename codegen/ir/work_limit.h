#pragma once

#include <cstddef>
#include <cstdint>

namespace ks {

// Bounds the algebra on Exprs that this thread does while it lives, since a short expression can
// take any time to simplify. Past the limit, that algebra throws std::invalid_argument.
// A step is one term or factor that is handled.
class WorkLimit {
 public:
  explicit WorkLimit(std::int64_t steps);
  WorkLimit(const WorkLimit&) = delete;
  WorkLimit& operator=(const WorkLimit&) = delete;
  ~WorkLimit();

  // Gives back steps that have been spent, up to the limit.
  void refill(std::int64_t steps);

  // Charges the thread's latest limit, if it has one.
  static void spend(std::size_t steps);

 private:
  std::int64_t left_;
  std::int64_t limit_;
  WorkLimit* outer_;
};

}  // namespace ks
