#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/render/launch.h"
#include "codegen/render/target.h"
#include "runtime/compile/compiler.h"

namespace ks {

// The device has no memory or no context to spare. It is no fault of the work, and may pass.
struct DeviceUnavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A CUstream, where null is the default stream. The CPU ignores it.
using Stream = void*;

// An address on a device, aligned to 256 bytes, that is freed with its last owner.
using Memory = std::shared_ptr<std::byte>;

class Executor;

// A loaded kernel. Thread-safe. Destroying it waits for the device.
class Module {
 public:
  virtual ~Module() = default;
  virtual void launch(const Grid& grid, std::span<const std::uint64_t> arguments,
                      Stream stream) const = 0;
  // Fills in the slots of a tensor map of the memory at `base`. Only CUDA has them, from sm_90.
  virtual void encode(const TensorMap<std::int64_t>& /*map*/, const void* /*base*/,
                      std::uint64_t* /*slots*/) const {
    throw std::runtime_error("this device has no tensor maps");
  }
};

// Gives a call its workspace: one block at a time on each thread, aligned to 256 bytes. The block
// is released when the call's work has been queued on `stream`, which may be before it has run.
class Allocator {
 public:
  virtual ~Allocator() = default;
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;
  virtual void release(void* block, Stream stream) noexcept = 0;
  // Gives back what it keeps for later calls, without waiting for the device.
  virtual void trim() noexcept {}
};

// An int32, zero at first, that kernels write and the host reads without waiting for them.
struct FaultWord {
  std::shared_ptr<std::int32_t> host;
  void* device = nullptr;
};

struct DeviceInfo {
  std::string name;   // As open_device() takes it: "cpu", "cuda:0", "sim:sm_80".
  std::string model;  // Devices of one model share winners.
  Target target;
  bool estimated = false;            // Its times come from a model, and are not measurements.
  std::string instruction_set = {};  // A CPU's InstructionSet::architecture.
};

struct TimingOptions {
  int samples = 1;
  int batch = 1;            // How often the work is repeated within a sample.
  bool flush_cache = true;  // Before each sample.
};

// Thread-safe. Failures throw std::runtime_error. Modules and memory may outlive their device.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  const Target& target() const { return info().target; }
  virtual const Compiler& compiler() const = 0;
  // What a launch from this thread could use now. On the CPU the host may change that at any time,
  // while target() keeps the count that the opening thread had.
  virtual int callers_processors() const { return target().processors; }

  virtual Memory allocate(std::size_t bytes) = 0;
  // These three follow the work on the default stream, and are complete when they return.
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  virtual void download(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(void* to, std::uint8_t value, std::size_t bytes) = 0;
  virtual Allocator& workspace() = 0;
  virtual FaultWord make_fault_word() = 0;

  // On CUDA it may wait for all queued work, and hold up other threads' launches meanwhile.
  virtual std::shared_ptr<const Module> load(const Binary& binary) = 0;
  // The device must outlive it.
  virtual std::unique_ptr<Executor> make_executor() = 0;
  virtual void synchronize(Stream stream) = 0;
  // Whether launches on the stream are being recorded into a CUDA graph.
  virtual bool is_capturing(Stream /*stream*/) { return false; }
  // Whether all work on a stream that is not being captured has finished. It does not wait.
  virtual bool is_idle(Stream /*stream*/) { return true; }

  // The seconds that one run of `work` took, in each sample. `work` launches on the default stream.
  virtual std::vector<double> time(const std::function<void()>& work,
                                   const TimingOptions& options) = 0;

  // Freeing waits for the device, which would break a graph capture. So a destructor that may run
  // at any moment hands its modules and memory to retire(), and free_retired() lets go of them.
  virtual void retire(std::shared_ptr<const void> resources) { resources.reset(); }
  virtual void free_retired() {}
};

// "cpu", "cuda[:N]" or "sim[:sm_XX]". The empty name gives "cuda" if there is a GPU, else "cpu".
// `cpu_threads` replaces OpenMP's thread count. An unknown name throws std::invalid_argument.
std::shared_ptr<Device> open_device(std::string_view name, int cpu_threads = 0);

// The GPUs that the driver shows. Throws std::runtime_error, with the reason, if there are none.
int count_gpus();
// Where libkernsmith-sim.so is. Empty if it is not found.
std::string simulator_path();

}  // namespace ks
