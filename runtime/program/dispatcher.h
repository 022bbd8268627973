#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/program/background.h"
#include "runtime/program/frame.h"
#include "runtime/program/job_list.h"
#include "runtime/program/planner.h"

namespace ks {

// What all of a program's dispatchers share. It must outlive them.
struct ProgramParts {
  std::shared_ptr<const std::string> descriptor;  // Null for a bundle's.
  Graph graph;
  Pipeline pipeline;
  ProgramOptions options;
  std::vector<Memory> constants;  // From bind_constants().
};

// Finds the code for a program's calls on one device, which on the CPU means at one thread count,
// since configs and winners depend on that. It leaves jobs, and takes up winners. Thread-safe.
class Dispatcher {
 public:
  Dispatcher(const ProgramParts& parts, std::shared_ptr<Device> device);
  // Keeps to this plan.
  Dispatcher(const ProgramParts& parts, std::shared_ptr<Device> device, Plan finished);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  int processors() const { return processors_; }
  Planner& planner() { return planner_; }
  std::int64_t calls() const { return calls_; }

  FramePool::Lease take_frame() { return frames_.take(); }
  // Checks and counts the call. The result, which lies in the frame, is ready to launch.
  SizedPlan& prepare(Frame& frame, const Call& call);

  // Writes the last jobs. Afterwards no other thread changes the plan.
  void unsubscribe();

 private:
  void subscribe();
  SizedPlan& specialize(Frame& frame, const Call& call);

  const ProgramParts& parts_;
  const std::shared_ptr<Device> device_;
  const int processors_ = device_->target().processors;
  Planner planner_;
  CallCounts counts_{parts_.pipeline};
  FramePool frames_;
  std::atomic<std::int64_t> calls_ = 0;
  std::optional<JobList> jobs_;
  std::optional<Subscription> subscription_;
};

}  // namespace ks
