#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "sim/base/error.h"
#include "sim/exec/launch.h"

namespace ks::sim {

class Context;
class Stream;

// Anything that a handle can name.
struct Object {
  static constexpr Status kBadHandle = Status::InvalidHandle;

  virtual ~Object() = default;

  Context* owner = nullptr;  // the context that it dies with, if any
};

// Does something on the device, and returns an estimate of its seconds. If it throws an Error,
// that becomes the context's sticky error.
using Work = std::function<double()>;

// The same for a kernel. It is given what earlier launches may still use if it overlaps them, and
// leaves there what a launch that overlaps it must heed.
using KernelWork = std::function<double(std::vector<InUse>&)>;

// The point after the first `count` operations of a stream.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

enum class CaptureMode : int { Global, ThreadLocal, Relaxed };

struct Capture {
  CaptureMode mode;
  std::thread::id thread;
  const Stream* origin;
  std::vector<Work> nodes;     // in the order of issue, which respects every dependency
  std::string invalidated_by;  // empty while the capture is sound

  [[noreturn]] void invalidate(Status status, std::string_view action);
  void check_valid() const;
};

// Where a stream stands in a capture.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::set<size_t> preceding_nodes;
};

// A queue that runs nothing until somebody waits for it, so that a missing synchronisation gives
// a wrong result repeatably and not once in a while.
class Stream : public Object, public std::enable_shared_from_this<Stream> {
 public:
  static constexpr const char* kName = "stream";
  enum Kind : uint8_t { Legacy, Blocking, NonBlocking };

  Stream(Context& context, Kind kind) : kind_(kind) { owner = &context; }

  Kind kind() const { return kind_; }
  bool is_idle() const { return queue_.empty(); }
  uint64_t done() const { return done_; }
  // The count of its context's operations when it last got one.
  uint64_t last_use() const { return last_use_; }
  // Estimated seconds since the context began, at the end of the work done so far.
  double clock() const { return clock_; }

  // Queues work, or adds it to the capture.
  void submit(Work work);
  // With `overlaps`, it may start before a kernel that is right ahead of it has finished.
  void submit_kernel(KernelWork work, bool overlaps);
  void wait_for(const Marker& marker);
  Marker end() { return {shared_from_this(), done_ + queue_.size()}; }
  // The host waits. Throws the sticky error, if there is one by then.
  void synchronize(uint64_t count);
  void synchronize() { synchronize(end().count); }
  void discard();

  Capture* capture() const { return point_.capture.get(); }
  const CapturePoint& capture_point() const { return point_; }
  void begin_capture(CaptureMode mode);
  void join_capture(const CapturePoint& point);
  std::vector<Work> end_capture();
  // Leaves the capture, and ends it if it began here.
  void abandon_capture();

 private:
  struct Operation {
    Work work;
    std::vector<Marker> after;
    double issued_at;
  };

  void enqueue(Work work, std::vector<Marker> after);
  void run_until(uint64_t count);

  Kind kind_;
  std::deque<Operation> queue_;
  uint64_t done_ = 0;
  uint64_t last_use_ = 0;
  double clock_ = 0;
  CapturePoint point_;
  std::shared_ptr<std::vector<InUse>> last_kernel_;  // null unless that was the last work
};

}  // namespace ks::sim
