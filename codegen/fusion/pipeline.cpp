#include "codegen/fusion/pipeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <unordered_map>

#include "codegen/fusion/constant_steps.h"
#include "codegen/fusion/in_place.h"
#include "codegen/fusion/loop_order.h"
#include "codegen/fusion/repacking.h"
#include "codegen/fusion/siblings.h"
#include "codegen/fusion/signature.h"
#include "codegen/fusion/stages.h"
#include "codegen/fusion/workspace.h"

namespace ks {
namespace {

void refuse_declared_results(const Graph& graph) {
  const auto check = [&](const std::string& name, NodeId node) {
    if (node == kNoNode || !graph.is_declared(node)) return;
    throw std::invalid_argument(
        fmt::format("no op computes '{}', so it needs a kernel file for this device", name));
  };
  for (const Input& input : graph.inputs) check(input.name, input.updated);
  for (const Output& output : graph.outputs) check(output.name, output.node);
}

// Forgets the products whose results nothing needs.
void drop_unused_sums(Kernel& kernel) {
  if (!kernel.product && !kernel.attention) return;
  const std::vector<ValueId> live = kernel.live_values();
  const auto is_dead = [&](ValueId id) { return !std::ranges::binary_search(live, id); };
  if (kernel.attention && is_dead(kernel.attention->total)) kernel.attention.reset();
  if (!kernel.product) return;
  std::erase_if(kernel.product->rights, [&](const auto& right) { return is_dead(right.total); });
  if (kernel.product->rights.empty()) kernel.product.reset();
}

// Gives steps that do the same work one kernel, so that it is worked on once.
void share_kernels(std::vector<Step>& steps) {
  std::unordered_map<std::string, std::shared_ptr<const Kernel>> kernels;
  std::map<std::shared_ptr<const Kernel>, const Step*> seen;
  for (Step& step : steps) {
    const auto [earlier, is_new] = seen.try_emplace(step.kernel, &step);
    step.signature = is_new ? signature_of(*step.kernel) : earlier->second->signature;
    step.kernel = is_new ? kernels
                               .try_emplace(step.signature + "\n" + beyond_signature(*step.kernel),
                                            step.kernel)
                               .first->second
                         : earlier->second->kernel;
  }
}

// Turns groups into steps, last first, so that it knows which results are still wanted.
class Assembler {
 public:
  Assembler(const Work& work, std::vector<int> shares)
      : work_(work), shares_(std::move(shares)), buffer_of_(shares_.size(), -1) {
    for (const Allocation& allocation : work.allocations) {
      wanted_.push_back(allocation.buffer.role != Buffer::Role::Workspace ||
                        allocation.updates >= 0);
    }
  }

  void prepend(const Group& group) {
    const Lowering& lowering = group.lowering();
    auto kernel = std::make_shared<Kernel>(lowering.kernel());
    kernel->stores.clear();
    std::vector<Task> tasks;
    for (std::size_t i = 0; i < group.tasks().size(); ++i) {
      if (!wanted_[group.tasks()[i].allocation]) continue;
      tasks.push_back(group.tasks()[i]);
      kernel->stores.push_back(lowering.kernel().stores[i]);
    }
    if (tasks.empty()) return;
    drop_unused_sums(*kernel);

    Step step{.faults = lowering.faults(),
              .origins = {lowering.origins().begin(), lowering.origins().end()},
              .boundary = group.boundary};
    bind(*kernel, lowering.allocations(), tasks, step.bindings);
    choose_loop_order(*kernel, lowering.reduced(), work_.graph.opt_dims(),
                      !kernel->product && work_.graph[group.tasks()[0].node].is_window);
    lefts_.push_back(kernel->product && !kernel->product->experts ? group.left() : kNoNode);
    step.kernel = std::move(kernel);
    pipeline_.steps.push_back(std::move(step));
  }

  Pipeline finish() {
    std::ranges::reverse(pipeline_.steps);
    std::ranges::reverse(lefts_);
    share_kernels(pipeline_.steps);
    repack_constants(work_.graph, pipeline_);
    pipeline_.steps = join_siblings(std::move(pipeline_.steps), lefts_);
    share_kernels(pipeline_.steps);
    fold_constant_steps(work_.graph, pipeline_);
    plan_workspace(pipeline_, work_.graph.opt_dims());
    return std::move(pipeline_);
  }

 private:
  // Gives the kernel one argument for each buffer that it still touches.
  void bind(Kernel& kernel, const std::vector<int>& allocations, const std::vector<Task>& tasks,
            std::vector<Binding>& bindings) {
    std::vector<KernelBuffer> buffers;
    std::vector<int> new_ids(allocations.size(), -1);
    const auto argument = [&](int old_id) {
      const int buffer = buffer_for(allocations[old_id]);
      const auto same = [&](const Binding& binding) { return binding.buffer == buffer; };
      new_ids[old_id] =
          static_cast<int>(std::find_if(bindings.begin(), bindings.end(), same) - bindings.begin());
      if (new_ids[old_id] == static_cast<int>(bindings.size())) {
        bindings.push_back({buffer});
        buffers.push_back(kernel.buffers[old_id]);
      }
      return new_ids[old_id];
    };

    for (const Access& access : kernel.accesses()) {
      if (access.load == kNoValue) continue;
      const int id = argument(access.buffer);
      buffers[id].read = true;
      bindings[id].before = work_.allocations[allocations[access.buffer]].node;
      wanted_[allocations[access.buffer]] = true;
    }
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      const int id = kernel.stores[i].buffer = argument(kernel.stores[i].buffer);
      buffers[id].written = true;
      bindings[id].after = tasks[i].node;
      if (!work_.is_scatter(tasks[i])) continue;
      const NodeId base = bindings[id].before = work_.graph[tasks[i].node].operands[0];
      if (work_.in_memory(base)) wanted_[work_.allocation_of[base]] = true;
    }
    kernel.values.renumber_buffers(new_ids);
    kernel.buffers = std::move(buffers);
  }

  int buffer_for(int allocation) {
    int& buffer = buffer_of_[shares_[allocation]];
    if (buffer < 0) {
      buffer = static_cast<int>(pipeline_.buffers.size());
      pipeline_.buffers.push_back(work_.allocations[shares_[allocation]].buffer);
    }
    return buffer;
  }

  const Work& work_;
  std::vector<int> shares_;
  std::vector<int> buffer_of_;  // By allocation.
  std::vector<bool> wanted_;
  Pipeline pipeline_;
  std::vector<NodeId> lefts_;  // By step.
};

}  // namespace

Pipeline fuse(const Graph& graph) {
  refuse_declared_results(graph);
  if (!graph.callees.empty()) return fuse_in_stages(graph);
  const Work work(graph);
  std::vector<Group> groups = group_tasks(work);
  Assembler assembler(work, update_in_place(work, groups));
  for (; !groups.empty(); groups.pop_back()) assembler.prepend(groups.back());
  return assembler.finish();
}

}  // namespace ks
