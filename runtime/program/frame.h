#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "runtime/program/sized_plan.h"

namespace ks {

// All that a call changes, and what it remembers for the next. A call has one to itself, which is
// why it needs no lock.
class Frame {
 public:
  using Key = std::vector<std::int64_t>;

  const Plan* plan() const { return plan_.get(); }
  // Forgets what was worked out from the last plan.
  void set_plan(std::shared_ptr<const Plan> plan);

  Key& key() { return key_; }  // Of the call in progress.
  SizedPlan* find();           // Null if that key is new.
  // If it remembers as many shapes as it may, gives up the oldest one's plan, to be resized.
  std::unique_ptr<SizedPlan> make_room();
  SizedPlan& remember(std::unique_ptr<SizedPlan> sized);

 private:
  using Shapes = std::map<Key, std::unique_ptr<SizedPlan>>;

  std::shared_ptr<const Plan> plan_;
  Key key_;
  Shapes sized_;
  std::deque<Shapes::iterator> by_age_;
  Shapes::value_type* latest_ = nullptr;
};

// A program's idle frames. Thread-safe and lock-free.
class FramePool {
 public:
  struct GiveBack {
    FramePool* pool;
    void operator()(Frame* frame) const noexcept;
  };
  using Lease = std::unique_ptr<Frame, GiveBack>;

  FramePool() = default;
  FramePool(const FramePool&) = delete;
  FramePool& operator=(const FramePool&) = delete;
  ~FramePool();

  // Usually the frame that this thread had last. A new one if all are in use.
  Lease take();

 private:
  std::array<std::atomic<Frame*>, 64> slots_{};  // Each owns its frame.
};

}  // namespace ks
