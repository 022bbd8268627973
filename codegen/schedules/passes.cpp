#include "codegen/schedules/passes.h"

#include <algorithm>

namespace ks {
namespace {

// A CPU's cache keeps a row's inputs, so only arithmetic of this cost is worth keeping there.
constexpr int kWorthKeepingOnCpu = 6;

struct Timing {
  int pass = 0;          // The first in which the value is known.
  bool varies = false;   // Along the reduced axes.
  bool scanned = false;  // It depends on a scan.
  bool loads = false;    // Computing it within a pass reads memory.
  int cost = 0;          // Of that.
};

std::vector<Timing> time_values(const Kernel& kernel, const std::vector<int>& reduced) {
  std::vector<Timing> timings(kernel.values.size());
  for (const ValueId id : kernel.live_values()) {
    const Value& value = kernel.values[id];
    Timing& timing = timings[id];
    if (value.kind == ValueKind::Reduce) {
      timing.pass = timings[value.operands[0]].pass + 1;
      continue;
    }
    timing.varies = timing.scanned = value.kind == ValueKind::Scan;
    timing.loads = value.kind == ValueKind::Load;
    timing.cost = timing.loads ? 1 : info(value.op).cost;
    value.index.for_each_variable([&](const Atom& variable) {
      timing.varies |= variable.kind == AtomKind::Axis &&
                       std::count(reduced.begin(), reduced.end(), variable.id) != 0;
    });
    for (const ValueId operand : value.operands) {
      const Timing& source = timings[operand];
      timing.pass = std::max(timing.pass, source.pass);
      timing.varies |= source.varies;
      timing.scanned |= source.scanned;
      timing.loads |= source.loads;
      if (source.varies) timing.cost = std::min(timing.cost + source.cost, 1000);
    }
  }
  return timings;
}

std::vector<ValueId> roots_of(const Kernel& kernel, const Pass& pass) {
  std::vector<ValueId> roots = pass.scans;
  for (const ValueId total : pass.totals) roots.push_back(kernel.values[total].operands[0]);
  for (const int check : pass.effects.checks) roots.push_back(kernel.checks[check].failed);
  for (const Write* store : pass.effects.stores) {
    for (const ValueId operand : operands_of(*store)) roots.push_back(operand);
  }
  return roots;
}

// Keeps the last values that a pass has in common with earlier ones.
void choose_kept(const Problem& problem, const std::vector<Timing>& timings, Passes& plan) {
  const Kernel& kernel = problem.kernel;
  std::vector<int> first_pass(timings.size(), -1);
  std::vector<bool> kept(timings.size());
  for (int index = 0; index < static_cast<int>(plan.passes.size()); ++index) {
    std::vector<bool> seen(timings.size());
    for (std::vector<ValueId> pending = roots_of(kernel, plan.passes[index]); !pending.empty();) {
      const ValueId id = pending.back();
      pending.pop_back();
      if (seen[id] || !timings[id].varies) continue;
      seen[id] = true;
      const bool worth_keeping =
          timings[id].loads && (problem.target.is_cuda() || timings[id].cost >= kWorthKeepingOnCpu);
      if (first_pass[id] >= 0 && worth_keeping) {
        plan.passes[index].reuses.push_back(id);
        if (kept[id]) continue;
        kept[id] = true;
        plan.passes[first_pass[id]].keeps.push_back(id);
        plan.kept_bytes += size_of(kernel.values[id].dtype);
        continue;
      }
      if (first_pass[id] < 0) first_pass[id] = index;
      pending.insert(pending.end(), kernel.values[id].operands.begin(),
                     kernel.values[id].operands.end());
    }
  }
}

}  // namespace

Passes::Passes(const Problem& problem) {
  const Kernel& kernel = problem.kernel;
  const std::vector<int>& reduced =
      kernel.kind == KernelKind::Row ? kernel.lane_axes : kernel.line_axes;
  const std::vector<Timing> timings = time_values(kernel, reduced);
  const std::vector<ValueId> live = kernel.live_values();

  int last = 0;
  for (const ValueId id : live) last = std::max(last, timings[id].pass);
  passes.resize(last + 1);
  // With nothing to reduce, an address that does not move along the reduced axes may still be
  // invalid.
  const bool never_empty = element_count(kernel.extents(reduced)).range().min > 0;
  invariant.resize(timings.size());
  for (const ValueId id : live) {
    invariant[id] = !timings[id].varies && (never_empty || !timings[id].loads);
    if (kernel.values[id].kind == ValueKind::Reduce)
      passes[timings[id].pass - 1].totals.push_back(id);
    if (kernel.values[id].kind == ValueKind::Scan) passes[last].scans.push_back(id);
  }

  const auto effects_for = [&](const std::vector<ValueId>& operands, bool overwrites) -> Effects& {
    int pass = overwrites ? last : 0;
    for (const ValueId id : operands)
      pass = std::max(pass, timings[id].scanned ? last : timings[id].pass);
    return passes[pass].effects;
  };
  for (const Write& store : kernel.stores) {
    const bool overwrites = kernel.buffers[store.buffer].read;
    (store.once_per_reduction ? once : effects_for(operands_of(store), overwrites))
        .stores.push_back(&store);
  }
  for (int fault = 0; fault < static_cast<int>(kernel.checks.size()); ++fault) {
    const Check& check = kernel.checks[fault];
    (check.once_per_reduction ? once : effects_for({check.failed}, false)).checks.push_back(fault);
  }
  if (passes.back().effects.empty()) passes.pop_back();
  choose_kept(problem, timings, *this);
}

}  // namespace ks
