#include "cli/explain/explanation.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "cli/text/units.h"
#include "codegen/render/remarks.h"
#include "runtime/program/tuning_key.h"

namespace ks::cli {
namespace {

RepackingFacts examine_repacking(const Program& program, const Step& step) {
  RepackingFacts facts;
  for (const Binding& binding : step.bindings) {
    const Buffer& buffer = program.pipeline().buffers[binding.buffer];
    if (buffer.role == Buffer::Role::Packed) {
      facts.packed_bytes += program.pipeline().packed[buffer.index];
    } else {
      facts.reads.push_back({tensor_name(program.graph(), buffer, binding.before), buffer.dtype,
                             evaluate(buffer.shape, {})});
    }
  }
  return facts;
}

// A packed buffer goes by the constants that it is made from.
std::string name_of_binding(const Program& program, const Binding& binding, NodeId node) {
  const Buffer& buffer = program.pipeline().buffers[binding.buffer];
  if (buffer.role != Buffer::Role::Packed) return tensor_name(program.graph(), buffer, node);
  std::vector<std::string> names;
  for (const Step& step : repacking_for(program.pipeline(), {.bindings = {binding}})) {
    for (const TensorFacts& source : examine_repacking(program, step).reads)
      names.push_back(source.name);
  }
  return fmt::format("packed({})", join(names));
}

KernelFacts examine(const Program& program, const Step& step, const StepReport& report,
                    const DimValues& dims) {
  const Graph& graph = program.graph();
  const Target& target = program.device().target();
  const Problem problem{*step.kernel, target, dims};
  KernelFacts facts{
      .kind = kind_name(*step.kernel),
      .role = step.role,
      .shape = shape_text(problem),
      .remarks = remarks_on(graph, program.pipeline(), step, report.rendered, problem),
      .boundary = step.boundary,
      .report = report,
      .bytes_moved = bytes_moved(problem)};
  for (const int origin : step.origins) facts.ops.push_back(graph.origins[origin]);
  for (const Binding& binding : step.bindings) {
    const Buffer& buffer = program.pipeline().buffers[binding.buffer];
    const auto holding = [&](NodeId node) {
      return TensorFacts{name_of_binding(program, binding, node), buffer.dtype,
                         evaluate(buffer.shape, dims)};
    };
    if (binding.before != kNoNode || buffer.role == Buffer::Role::Packed)
      facts.reads.push_back(holding(binding.before));
    if (binding.after != kNoNode) facts.writes.push_back(holding(binding.after));
  }
  int threads = 1;
  std::int64_t dynamic_shared_bytes = 0;
  for (const Launch& launch : report.rendered.launches) {
    const Grid grid = launch.grid_at(dims);
    if (!grid.is_empty()) facts.launches.push_back(grid);
    threads = std::max(threads, grid.threads.count());
    dynamic_shared_bytes = std::max(dynamic_shared_bytes, grid.shared_bytes);
  }
  if (report.rendered.launches.empty() && step.role == Step::Role::User) {
    facts.remarks.push_back(
        fmt::format("At these sizes its fallback runs, since {}.", why_fallback(problem, report)));
  } else if (target.is_cuda()) {
    facts.resources = resources_of(*report.binary);
    facts.resources->shared_bytes += static_cast<int>(dynamic_shared_bytes);
    facts.occupancy = occupancy(target.sm, *facts.resources, threads);
  }
  return facts;
}

std::vector<Origin> ops_in_no_kernel(const Program& program) {
  const std::vector<Origin>& all = program.graph().origins;
  std::vector<bool> is_fused(all.size());
  for (const auto* steps : {&program.pipeline().steps, &program.pipeline().repacking}) {
    for (const Step& step : *steps) {
      for (const int origin : step.origins) is_fused[origin] = true;
    }
  }
  std::vector<Origin> ops;
  for (std::size_t k = 0; k < all.size(); ++k) {
    if (!is_fused[k]) ops.push_back(all[k]);
  }
  return ops;
}

void add_jobs(const Program& program, const DimValues& dims, std::span<const Job> queue,
              Explanation& explanation) {
  std::set<TuningKey> distinct;
  for (std::size_t k = 0; k < explanation.kernels.size(); ++k) {
    const TuningKey key = tuning_key(program.pipeline().steps[k], dims, program.device().info());
    for (const Job& job : queue) {
      if (job.key.kernel != key.kernel || job.key.device != key.device) continue;
      explanation.kernels[k].jobs.push_back(job);
      distinct.insert(job.key);
    }
  }
  explanation.jobs = std::ssize(distinct);
}

KernelCounters with_names(const Program& program, const Step& step, const StepProfile& counted) {
  KernelCounters counters{.instructions = counted.instructions,
                          .bank_conflicts = counted.bank_conflicts};
  for (const BufferTraffic& traffic : counted.traffic) {
    std::string name = "(scratch)";
    if (traffic.binding) {
      const Binding& binding = step.bindings[*traffic.binding];
      const bool is_new = traffic.is_write || binding.before == kNoNode;
      name = name_of_binding(program, binding, is_new ? binding.after : binding.before);
    }
    counters.traffic.push_back({traffic, std::move(name)});
  }
  return counters;
}

void add_counters(const Program& program, const DimValues& dims, Explanation& explanation) {
  try {
    const std::vector<StepProfile> steps = profile(program, dims);
    for (std::size_t k = 0; k < steps.size(); ++k)
      explanation.kernels[k].counters = with_names(program, program.pipeline().steps[k], steps[k]);
  } catch (const std::runtime_error& error) {
    const bool is_users =
        user_kernel_of(program.pipeline()) && dynamic_cast<const SimulatedFault*>(&error);
    (is_users ? explanation.fault : explanation.not_counted) = error.what();
  }
}

}  // namespace

std::string why_fallback(const Problem& problem, const StepReport& report) {
  if (report.source != ConfigSource::General) return "tuning has refused your kernel";
  const std::string why = objection_to(problem, default_config(problem));
  return why.empty() ? "the sizes fail its winner's guards" : why;
}

SourceNames names_of(ConfigSource source) {
  switch (source) {
    case ConfigSource::Default:
      return {"default", "the default; not tuned yet"};
    case ConfigSource::Winner:
      return {"tuned", "tuned for these sizes"};
    case ConfigSource::OptWinner:
      return {"tuned_at_opt", "tuned at the opt sizes"};
    case ConfigSource::Forced:
      return {"forced", "set by the caller"};
    case ConfigSource::General:
      break;
  }
  return {"general", "the general variant, as these sizes fail the fast one's guards"};
}

Explanation examine(const Program& program, const DimValues& dims, std::span<const Job> queue) {
  Explanation explanation;
  const std::vector<StepReport> reports = program.report(dims);
  std::int64_t scratch = 0;
  for (std::size_t k = 0; k < reports.size(); ++k) {
    explanation.kernels.push_back(examine(program, program.pipeline().steps[k], reports[k], dims));
    if (program.pipeline().steps[k].role != Step::Role::Fallback)
      explanation.bytes_moved += explanation.kernels.back().bytes_moved;
    scratch = std::max(scratch, reports[k].rendered.scratch_bytes.evaluate(dims));
  }
  for (const Step& step : program.pipeline().repacking)
    explanation.repacking.push_back(examine_repacking(program, step));
  explanation.free_ops = ops_in_no_kernel(program);
  explanation.workspace_bytes = scratch;
  for (const Expr& slot : program.pipeline().slots)
    explanation.workspace_bytes += slot.evaluate(dims);
  add_jobs(program, dims, queue, explanation);
  if (program.device().target().is_cuda()) add_counters(program, dims, explanation);
  return explanation;
}

}  // namespace ks::cli
