#include "sim/driver/stream.h"

#include <algorithm>
#include <utility>

#include "sim/driver/context.h"

namespace ks::sim {
namespace {

// A real queue is finite too: the host then waits for the device.
constexpr size_t kMaxQueued = 1024;

}  // namespace

void Capture::invalidate(Status status, std::string_view action) {
  if (invalidated_by.empty()) invalidated_by = action;
  fail(status, {action, " is not permitted during stream capture"});
}

void Capture::check_valid() const {
  require(invalidated_by.empty(), Status::CaptureInvalidated,
          {"the capture was invalidated by ", invalidated_by});
}

void Stream::submit_kernel(KernelWork work, bool overlaps) {
  const auto in_use = std::make_shared<std::vector<InUse>>();
  submit([work = std::move(work), before = overlaps ? last_kernel_ : nullptr, in_use] {
    *in_use = before != nullptr ? *before : std::vector<InUse>();
    return work(*in_use);
  });
  last_kernel_ = in_use;
}

void Stream::submit(Work work) {
  last_kernel_.reset();
  if (capture() == nullptr) return enqueue(std::move(work), {});
  capture()->check_valid();
  point_.preceding_nodes.insert(capture()->nodes.size());
  capture()->nodes.push_back(std::move(work));
}

void Stream::wait_for(const Marker& marker) {
  if (capture() != nullptr)
    capture()->invalidate(Status::CaptureIsolation, "waiting for work outside the capture");
  enqueue(nullptr, {marker});
}

void Stream::enqueue(Work work, std::vector<Marker> after) {
  // The legacy stream and the blocking ones wait for each other.
  for (const std::shared_ptr<Stream>& other : owner->streams()) {
    if (kind_ == other->kind_ || kind_ == NonBlocking || other->kind_ == NonBlocking) continue;
    if (other->capture() != nullptr)
      other->capture()->invalidate(Status::CaptureImplicit, "using the legacy stream");
    if (!other->is_idle()) after.push_back(other->end());
  }
  queue_.push_back({std::move(work), std::move(after), owner->host_clock});
  last_use_ = ++owner->operations_issued;
  if (queue_.size() > kMaxQueued) run_until(done_ + 1);
}

void Stream::run_until(uint64_t count) {
  while (done_ < count) {
    for (const Marker& marker : queue_.front().after) {
      marker.stream->run_until(marker.count);
      clock_ = std::max(clock_, marker.stream->clock_);
    }
    const Operation operation = std::move(queue_.front());
    queue_.pop_front();
    ++done_;
    clock_ = std::max(clock_, operation.issued_at);
    if (!operation.work || owner->sticky_error) continue;
    try {
      clock_ += operation.work();
    } catch (const Error& error) {
      owner->sticky_error = error;
    }
  }
}

void Stream::synchronize(uint64_t count) {
  run_until(count);
  if (is_idle() && capture() == nullptr) last_kernel_.reset();
  owner->host_clock = std::max(owner->host_clock, clock_);
  for (const std::shared_ptr<Pool>& pool : owner->pools) pool->trim_to(pool->release_threshold);
  owner->check_healthy();
}

void Stream::discard() {
  done_ += queue_.size();
  queue_.clear();
  point_ = {};
}

void Stream::begin_capture(CaptureMode mode) {
  require(kind_ != Legacy, Status::CaptureUnsupported, {"the legacy stream cannot be captured"});
  require(capture() == nullptr, Status::IllegalState, {"the stream is already capturing"});
  last_kernel_.reset();
  point_ = {std::make_shared<Capture>(Capture{mode, std::this_thread::get_id(), this})};
}

void Stream::join_capture(const CapturePoint& point) {
  require(point.capture->origin != nullptr, Status::InvalidValue,
          {"the event was recorded in a capture that has ended"});
  if (kind_ == Legacy)
    point.capture->invalidate(Status::CaptureImplicit, "using the legacy stream");
  if (capture() != nullptr && point_.capture != point.capture) {
    capture()->invalidate(Status::CaptureMerge, "merging two captures");
  }
  point_.capture = point.capture;
  point_.preceding_nodes.insert(point.preceding_nodes.begin(), point.preceding_nodes.end());
}

void Stream::abandon_capture() {
  last_kernel_.reset();
  const std::shared_ptr<Capture> left = std::exchange(point_, {}).capture;
  if (left->origin != this) return;
  left->origin = nullptr;
  for (const std::shared_ptr<Stream>& member : owner->streams()) {
    if (member->point_.capture == left) member->point_ = {};
  }
}

std::vector<Work> Stream::end_capture() {
  require(capture() != nullptr, Status::IllegalState, {"the stream is not capturing"});
  require(capture()->origin == this, Status::CaptureUnmatched,
          {"the capture began on another stream"});
  require(
      capture()->mode == CaptureMode::Relaxed || capture()->thread == std::this_thread::get_id(),
      Status::CaptureWrongThread, {"the capture began on another thread"});
  const CapturePoint last = point_;
  abandon_capture();
  last.capture->check_valid();
  require(last.preceding_nodes.size() == last.capture->nodes.size(), Status::CaptureUnjoined,
          {"a stream that forked from the capture has not joined it again"});
  return std::move(last.capture->nodes);
}

}  // namespace ks::sim
