#include "sim/driver/driver.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace ks::sim {
namespace {

constexpr uint64_t kMaxThreads = 256;

struct Process {
  std::mutex mutex;
  std::unique_ptr<Driver> driver;
  std::atomic<bool> forked = false;
};

// Never destroyed, because programs call the driver from their own static destructors.
Process& process() {
  static Process& instance = *new Process;
  return instance;
}

uint64_t available_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

Options options_from_environment() {
  Options options{.threads = available_cpus()};
  for (const auto& [name, variable] : {std::pair{"races", "KERNSMITH_SIM_RACES"},
                                       {"threads", "KERNSMITH_SIM_THREADS"},
                                       {"memory", "KERNSMITH_SIM_MEMORY"},
                                       {"max_instructions", "KERNSMITH_SIM_MAX_INSTRUCTIONS"}}) {
    const char* setting = std::getenv(variable);
    const std::string_view text = setting == nullptr ? "" : setting;
    if (text.empty()) continue;
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    require(error == std::errc() && end == text.end() && set_option(options, name, value),
            Status::InvalidValue, {variable, " cannot be '", text, "'"});
  }
  return options;
}

std::unique_lock<std::mutex> lock_process() {
  require(!process().forked, Status::NotInitialized,
          {"a process forked after cuInit cannot use the driver"});
  return std::unique_lock(process().mutex);
}

}  // namespace

ThreadState& this_thread() {
  // A key and not thread_local, which the main thread destroys before static destructors run.
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* state) { delete static_cast<ThreadState*>(state); });
    return created;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new ThreadState);
  return *static_cast<ThreadState*>(pthread_getspecific(key));
}

bool set_option(Options& options, std::string_view name, uint64_t value) {
  if (name == "races" && value <= 1) {
    options.races = value == 1;
  } else if (name == "threads" && value != 0) {
    options.threads = std::min(value, kMaxThreads);
  } else if (name == "max_instructions" && value != 0) {
    options.max_instructions = value;
  } else if (name == "memory") {
    options.memory = value;
  } else {
    return false;
  }
  return true;
}

const Architecture& architecture_of(int device) {
  require(static_cast<size_t>(device) < architectures().size(), Status::InvalidDevice,
          {"there is no device ", device});
  return architectures()[device];
}

Driver::Driver() : options(options_from_environment()) {
  for (size_t i = 0; i < architectures().size(); ++i) create_context(static_cast<int>(i));
}

Handle Driver::add(std::shared_ptr<Object> object) {
  const auto handle = static_cast<Handle>(next_handle_ += alignof(std::max_align_t));
  objects_[handle] = std::move(object);
  return handle;
}

Context& Driver::create_context(int device) {
  const auto& context =
      contexts_.emplace_back(std::make_shared<Context>(device, architecture_of(device)));
  context->handle = add(context);
  return *context;
}

Context& Driver::primary_context(int device) {
  architecture_of(device);
  return *contexts_[device];
}

uint64_t Driver::total_memory(int device) const {
  return std::min(uint64_t{architecture_of(device).memory_gib} << 30, options.memory);
}

void Driver::reset(Context& context) {
  context.reset(memory);
  std::erase_if(objects_, [&](const auto& entry) { return entry.second->owner == &context; });
}

Context& Driver::current() const {
  const std::vector<Handle>& stack = this_thread().contexts;
  require(!stack.empty(), Status::InvalidContext, {"this thread has no current context"});
  Context& context = *get<Context>(stack.back());
  require(context.references > 0, Status::ContextIsDestroyed,
          {"the current context has been released"});
  context.check_healthy();
  return context;
}

std::shared_ptr<Stream> Driver::stream(Handle handle) const {
  if (handle <= Handle::PerThreadStream) return current().legacy_stream();
  std::shared_ptr<Stream> found = get<Stream>(handle);
  found->owner->check_healthy();
  return found;
}

void Driver::forbid_during_capture(std::string_view action) const {
  const CaptureMode mode = this_thread().capture_mode;
  if (mode == CaptureMode::Relaxed) return;
  for (const auto& context : contexts_) {
    for (const auto& stream : context->streams()) {
      Capture* capture = stream->capture();
      if (capture == nullptr || capture->mode == CaptureMode::Relaxed) continue;
      const bool reaches_this_thread =
          capture->thread == std::this_thread::get_id() ||
          (capture->mode == CaptureMode::Global && mode == CaptureMode::Global);
      if (reaches_this_thread) capture->invalidate(Status::CaptureUnsupported, action);
    }
  }
}

void initialize_driver() {
#ifdef KERNSMITH_SIM_AVX2
  require(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"), Status::NoDevice,
          {"this CPU lacks AVX2 or FMA: build the simulator with -DKERNSMITH_SIM_AVX2=OFF"});
#endif
  const auto lock = lock_process();
  if (process().driver) return;
  process().driver = std::make_unique<Driver>();
  pthread_atfork(nullptr, nullptr, [] { process().forked = true; });
}

Status api_without_driver(const std::function<void()>& body) {
  Status status = Status::Unknown;
  std::string& message = this_thread().last_error;
  try {
    body();
    return Status::Success;
  } catch (const Error& error) {
    status = error.status();
    message = error.what();
  } catch (const std::bad_alloc&) {
    status = Status::OutOfMemory;
    message = "the host is out of memory";
  } catch (const std::exception& error) {
    message = error.what();
  }
  if (std::getenv("KERNSMITH_SIM_LOG") != nullptr) {
    std::fprintf(stderr, "kernsmith-sim: error %d: %s\n", static_cast<int>(status),
                 message.c_str());
  }
  return status;
}

Status api(const std::function<void(Driver&)>& body) {
  return api_without_driver([&] {
    const auto lock = lock_process();
    require(process().driver != nullptr, Status::NotInitialized, {"cuInit has not been called"});
    body(*process().driver);
  });
}

}  // namespace ks::sim
