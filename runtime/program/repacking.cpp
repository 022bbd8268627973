#include "runtime/program/repacking.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <unordered_map>

#include "runtime/compile/build.h"
#include "runtime/program/sized_kernel.h"

namespace ks {

StepVariant render_repacking(const Step& step, Target target, const DimValues& dims) {
  // In code for one thread, a kernel that needs just one would look like all the others.
  if (!target.is_cuda()) target.processors = std::max(target.processors, 2);
  const Problem problem{*step.kernel, target, dims};
  const Config config = default_config(problem);
  StepVariant variant{config, render(problem, config)};
  for (Launch& launch : variant.rendered.launches) {
    if (!target.is_cuda() && launch.threads == target.processors) launch.threads = 0;
  }
  return variant;
}

RepackingBuild build_repacking(std::span<const Step> steps, const Target& target,
                               const DimValues& dims, const Compiler& compiler, Store* store) {
  RepackingCode code;
  std::unordered_map<const Kernel*, std::shared_ptr<StepVariant>> by_kernel;
  std::vector<StepVariant*> distinct;
  std::vector<std::string_view> sources;
  for (const Step& step : steps) {
    std::shared_ptr<StepVariant>& variant = by_kernel[step.kernel.get()];
    if (!variant) {
      variant = std::make_shared<StepVariant>(render_repacking(step, target, dims));
      distinct.push_back(variant.get());
      sources.push_back(variant->rendered.source);
    }
    code.push_back(variant);
  }
  const Build built = build(compiler, store, sources);
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    distinct[i]->code = std::make_shared<LoadedCode>(LoadedCode{.binary = built.binaries[i]});
  }
  return {std::move(code), built.compiles, built.cache_hits};
}

std::vector<Step> repacking_for(const Pipeline& pipeline, const Step& step) {
  std::set<int> read;
  for (const Binding& binding : step.bindings) {
    const Buffer& buffer = pipeline.buffers[binding.buffer];
    if (buffer.role == Buffer::Role::Packed) read.insert(buffer.index);
  }
  const auto is_read = [&](const Binding& binding) {
    const Buffer& buffer = pipeline.buffers[binding.buffer];
    return buffer.role == Buffer::Role::Packed && read.contains(buffer.index);
  };
  std::vector<Step> steps;
  for (const Step& repacking : pipeline.repacking) {
    if (std::ranges::any_of(repacking.bindings, is_read)) steps.push_back(repacking);
  }
  return steps;
}

void repack(Device& device, const Step& step, const RenderedKernel& rendered, const Module& module,
            const DimValues& dims, std::span<void* const> bindings) {
  SizedKernel kernel(rendered, module, dims);
  const Memory scratch =
      kernel.scratch_bytes() > 0 ? device.allocate(kernel.scratch_bytes()) : nullptr;
  const FaultWord fault = step.faults.empty() ? FaultWord() : device.make_fault_word();
  kernel.launch({.bindings = bindings, .scratch = scratch.get(), .fault_word = fault.device},
                nullptr);
  device.synchronize(nullptr);
  if (fault.host && *fault.host != 0) throw std::invalid_argument(step.faults.at(*fault.host - 1));
}

}  // namespace ks
