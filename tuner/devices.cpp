#include "tuner/devices.h"

#include <map>

#include "runtime/support/fork.h"
#include "tuner/measure/worker.h"

namespace ks {
namespace {

ForkSafeMutex probe_mutex;

DeviceFacts ask_a_worker_once(const std::string& name) {
  static auto& known = *new std::map<std::string, DeviceFacts>;
  std::unique_lock lock(probe_mutex);
  if (const auto found = known.find(name); found != known.end()) return found->second;
  lock.unlock();
  DeviceFacts facts = Worker::describe(name);
  lock.lock();
  known[name] = known[facts.info.name] = facts;
  return facts;
}

}  // namespace

DeviceFacts describe_device(const std::string& name, int cpu_threads) {
  if (name != "cpu") {
    DeviceFacts facts = ask_a_worker_once(name);
    if (facts.info.target.is_cuda()) return facts;
  }
  // The thread count is this process's, and not the worker's.
  return {.info = open_device("cpu", cpu_threads)->info()};
}

std::shared_ptr<const Compiler> compiler_for(const DeviceFacts& device) {
  const Target& target = device.info.target;
  return target.is_cuda() ? cuda_compiler_for_driver(target.sm, device.driver_version)
                          : host_compiler();
}

}  // namespace ks
