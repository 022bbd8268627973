#pragma once

// The code of repacking steps. It runs once, so it is never tuned.

#include <span>

#include "runtime/program/plan.h"

namespace ks {

// A variant for each step. Nothing is loaded.
using RepackingCode = std::vector<std::shared_ptr<const StepVariant>>;

struct RepackingBuild {
  RepackingCode code;
  int compiles = 0;
  int cache_hits = 0;
};

// Without its code. On the CPU it takes all the threads that its caller has.
StepVariant render_repacking(const Step& step, Target target, const DimValues& dims);
// `store` may be null.
RepackingBuild build_repacking(std::span<const Step> steps, const Target& target,
                               const DimValues& dims, const Compiler& compiler, Store* store);

// The repacking steps that write what `step` reads.
std::vector<Step> repacking_for(const Pipeline& pipeline, const Step& step);

// Runs one, and waits for it. Throws std::invalid_argument for its fault.
void repack(Device& device, const Step& step, const RenderedKernel& rendered, const Module& module,
            const DimValues& dims, std::span<void* const> bindings);

}  // namespace ks
