#include "runtime/program/frame.h"

#include <algorithm>

namespace ks {
namespace {

// Resizing a short plan can take longer than running it, so it is kept at many shapes. A long one
// is kept once, and follows its calls' sizes.
std::size_t most_shapes(const Plan& plan) {
  return std::clamp<std::size_t>(256 / std::max<std::size_t>(plan.steps.size(), 1), 1, 128);
}

// Where this thread starts looking, so that threads seldom want one slot.
std::size_t home_slot() {
  static std::atomic<std::size_t> threads = 0;
  thread_local const std::size_t home = threads++ * 9;
  return home;
}

}  // namespace

void Frame::set_plan(std::shared_ptr<const Plan> plan) {
  latest_ = nullptr;
  by_age_.clear();
  sized_.clear();
  plan_ = std::move(plan);
}

SizedPlan* Frame::find() {
  if (!latest_ || latest_->first != key_) {
    const auto found = sized_.find(key_);
    if (found == sized_.end()) return nullptr;
    latest_ = &*found;
  }
  return latest_->second.get();
}

std::unique_ptr<SizedPlan> Frame::make_room() {
  if (sized_.size() < most_shapes(*plan_)) return nullptr;
  latest_ = nullptr;
  Shapes::node_type oldest = sized_.extract(by_age_.front());
  by_age_.pop_front();
  return std::move(oldest.mapped());
}

SizedPlan& Frame::remember(std::unique_ptr<SizedPlan> sized) {
  latest_ = &*by_age_.emplace_back(sized_.emplace(key_, std::move(sized)).first);
  return *latest_->second;
}

FramePool::~FramePool() {
  for (const std::atomic<Frame*>& slot : slots_) delete slot.load();
}

FramePool::Lease FramePool::take() {
  const std::size_t home = home_slot();
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    std::atomic<Frame*>& slot = slots_[(home + i) % slots_.size()];
    if (!slot.load(std::memory_order_relaxed)) continue;
    if (Frame* frame = slot.exchange(nullptr, std::memory_order_acquire)) return {frame, {this}};
  }
  return {new Frame, {this}};
}

void FramePool::GiveBack::operator()(Frame* frame) const noexcept {
  const std::size_t home = home_slot();
  for (std::size_t i = 0; i < pool->slots_.size(); ++i) {
    Frame* empty = nullptr;
    std::atomic<Frame*>& slot = pool->slots_[(home + i) % pool->slots_.size()];
    if (slot.compare_exchange_strong(empty, frame, std::memory_order_release)) return;
  }
  delete frame;
}

}  // namespace ks
