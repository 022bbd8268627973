#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "codegen/render/render.h"
#include "runtime/device/device.h"
#include "runtime/program/call.h"
#include "runtime/program/constants.h"
#include "runtime/program/options.h"

namespace ks {

struct ProgramCounters {
  int kernels = 0;     // Steps, but for fallbacks.
  int compiles = 0;    // Binaries that a compiler made.
  int cache_hits = 0;  // Binaries that came from the store.
  int tuned = 0;  // Steps with a tuned config in the latest call, or before any at the opt sizes.
  std::int64_t launches = 0;
  std::int64_t fallbacks = 0;  // How often generated code has run in place of a user's kernel.
};

// How a step runs at some sizes, on aligned tensors.
struct StepReport {
  ConfigSource source = ConfigSource::Default;
  Config config;
  RenderedKernel rendered;
  std::shared_ptr<const Binary> binary;
};

// A descriptor compiled for a device. Thread-safe. Bad input throws std::invalid_argument.
class Program {
 public:
  Program(std::string descriptor, std::shared_ptr<Device> device, ProgramOptions options = {},
          Constants constants = {});
  // Runs a bundle's plans, with no compiler or store. See Bundle for what the first two then lack.
  Program(Graph graph, Pipeline pipeline, const Plan& plan, RepackingCode repacking,
          std::shared_ptr<Device> device, Constants constants);
  Program(Program&&) noexcept;
  Program& operator=(Program&&) noexcept;
  ~Program();

  const Graph& graph() const;  // A call passes its arguments_of().
  const Pipeline& pipeline() const;
  Device& device() const;

  // The dims that these inputs mean, from which the outputs' shapes and strides follow.
  DimValues infer_dims(std::span<const TensorView> inputs,
                       std::span<const NamedDim> dims = {}) const;

  // Checks everything before it writes anything. On the CPU it returns when the work is done, and
  // throws for a kernel's fault. On CUDA it queues the work, and the next run() or synchronize()
  // throws. With shapes that it has met lately, it takes no lock and allocates nothing.
  // On the CPU it uses the threads that its caller has now, and the first call with a new count of
  // them may compile.
  void run(const Call& call) const;
  void synchronize(Stream stream = nullptr) const;

  // Adopts the store's winners now, as the background thread soon would. Frozen, it does nothing.
  void refresh() const;

  ProgramCounters counters() const;
  std::vector<StepReport> report(const DimValues& dims) const;
  std::vector<StepReport> report_repacking() const;
  ConstantImage constant_image() const;
  // Where a bundle keeps this state on the device, with the strides that were declared.
  Memory state(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct ProgramSource {
  std::string descriptor;
  std::shared_ptr<Device> device;
};

// Side by side, which keeps all cores at work where each program has few kernels.
std::vector<Program> compile_together(std::span<const ProgramSource> sources,
                                      const ProgramOptions& options);

}  // namespace ks
