// The state behind the Driver API. One lock guards all of it, and `api` takes that lock.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "sim/driver/context.h"

// Declares an entry point. Its name and parameters are those of cuda.h, which is not needed here.
#define KS_DRIVER_API extern "C" __attribute__((visibility("default"))) ::ks::sim::Status

namespace ks::sim {

inline constexpr int kDriverVersion = 13000;

// An opaque pointer to the caller. Handles are never reused, so a stale one is always noticed.
enum class Handle : uintptr_t { Null = 0, LegacyStream = 1, PerThreadStream = 2 };

struct ThreadState {
  std::vector<Handle> contexts;  // the last is current
  CaptureMode capture_mode = CaptureMode::Global;
  std::string last_error;
  LaunchRecord reported_launch{};  // what kernsmithSimLastLaunch points into
};

ThreadState& this_thread();

class Driver {
 public:
  Driver();

  AddressSpace memory;
  Options options;
  uint64_t launches_run = 0;
  KernsmithSimSubmissions submissions{};

  Handle add(std::shared_ptr<Object> object);
  void remove(Handle handle) { objects_.erase(handle); }
  template <typename T>
  std::shared_ptr<T> get(Handle handle) const {
    const auto found = objects_.find(handle);
    auto object = found == objects_.end() ? nullptr : std::dynamic_pointer_cast<T>(found->second);
    require(object != nullptr, T::kBadHandle, {"the handle is not that of a live ", T::kName});
    return object;
  }

  Context& create_context(int device);
  Context& primary_context(int device);
  uint64_t total_memory(int device) const;
  // Drops a context's queued work, memory, objects and sticky error.
  void reset(Context& context);
  const std::vector<std::shared_ptr<Context>>& contexts() const { return contexts_; }

  // These throw if there is no current context or it has a sticky error.
  Context& current() const;
  std::shared_ptr<Stream> stream(Handle handle) const;

  // Throws, and invalidates the captures concerned, if a capture forbids this thread an action
  // that cannot be recorded in a graph.
  void forbid_during_capture(std::string_view action) const;

 private:
  std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
  std::vector<std::shared_ptr<Context>> contexts_;  // never shrinks; the primaries come first
  uintptr_t next_handle_ = 0x1000;
};

// Every option's name is also, in capitals, an environment variable. False if there is none such.
bool set_option(Options& options, std::string_view name, uint64_t value);
const Architecture& architecture_of(int device);

void initialize_driver();
// Runs the body of an entry point: locks, and turns an exception into a status and a message.
Status api(const std::function<void(Driver&)>& body);
// As `api`, for the few entry points that work before cuInit.
Status api_without_driver(const std::function<void()>& body);

// Checks an output pointer.
template <typename T>
T& out(T* pointer) {
  require(pointer != nullptr, Status::InvalidValue, {"a required pointer is null"});
  return *pointer;
}

}  // namespace ks::sim
