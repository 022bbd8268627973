#pragma once

#include <cstdint>

#include "codegen/fusion/pipeline.h"
#include "runtime/device/device.h"
#include "runtime/store/store.h"
#include "tuner/measure/pacer.h"
#include "tuner/measure/worker.h"
#include "tuner/tune.h"

namespace ks {

// What the kernels of one job share.
struct TuningContext {
  const Graph& graph;
  const Pipeline& pipeline;
  const DimValues& dims;
  const DeviceInfo& device;
  const Compiler& compiler;
  Store& store;
  Worker& worker;
  Pacer& pacer;
  std::uint64_t seed = 0;
  Worker::Watch watch;  // Reports progress, and ends the job by throwing.
};

// Tunes the kernel of `report.steps` for about `seconds`, fills in the rest of the report as it
// goes, and stores the winner. The default and the stored winner are timed however long that takes.
void tune_kernel(const TuningContext& context, double seconds, KernelReport& report);

}  // namespace ks
