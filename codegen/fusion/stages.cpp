#include "codegen/fusion/stages.h"

#include <map>

#include "codegen/fusion/anchors.h"
#include "codegen/fusion/workspace.h"
#include "codegen/user/user_steps.h"

namespace ks {
namespace {

// Where the element at each point of `shape` lies, so that equal layouts compare equal.
Expr address_in(const Shape& shape, const Strides& strides) {
  return offset_of(axes_of(shape), strides);
}

// Each stage is the graph with what earlier stages have stored as its inputs, so that node ids, and
// with them the reference, mean the same in all.
class StageLinker {
 public:
  explicit StageLinker(const Graph& graph)
      : graph_(graph), placements_(place_nodes(graph)), has_buffer_(graph.outputs.size()) {
    for (int index = 0; index < std::ssize(graph.inputs); ++index) {
      const Input& input = graph.inputs[index];
      stored_[input.node] = add_buffer(Buffer::Role::Input, index, input.node, input.strides);
    }
  }

  void add_callee(std::size_t index, const std::shared_ptr<const UserKernel>& kernel) {
    const Callee& callee = graph_.callees[index];
    std::vector<Binding> bindings;
    store_operands(index);
    for (const Output& input : callee.inputs)
      bindings.push_back({.buffer = stored_.at(input.node), .before = input.node});

    std::vector<Result> results;
    for (const Output& output : callee.outputs) {
      results.push_back({inside(output), buffer_for(output.node, output.strides)});
      bindings.push_back({.buffer = results.back().buffer, .after = output.node});
    }
    const std::size_t first = pipeline_.steps.size();
    add_stage(results, false);
    if (kernel) put_user_kernel(graph_, kernel, bindings, first, pipeline_);
    for (std::size_t k = 0; k < results.size(); ++k)
      stored_[callee.outputs[k].node] = results[k].buffer;
  }

  Pipeline finish() && {
    std::vector<Result> results;
    for (int index = 0; index < std::ssize(graph_.outputs); ++index) {
      const auto& [name, node, strides] = graph_.outputs[index];
      if (!has_buffer_[index])
        results.push_back({node, add_buffer(Buffer::Role::Output, index, node, strides)});
    }
    add_stage(results, true);
    plan_workspace(pipeline_, graph_.opt_dims());
    return std::move(pipeline_);
  }

 private:
  struct Result {
    NodeId node;
    int buffer;
  };

  NodeId inside(const Output& port) const { return graph_[port.node].operands[0]; }

  int add_buffer(Buffer::Role role, int index, NodeId id, Strides strides) {
    pipeline_.buffers.push_back(
        {role, index, graph_[id].dtype, graph_[id].shape, std::move(strides)});
    return static_cast<int>(pipeline_.buffers.size()) - 1;
  }

  // One of the caller's outputs if that will do, and else a part of the workspace.
  int buffer_for(NodeId id, const Strides& strides) {
    const Shape& shape = graph_[id].shape;
    for (int index = 0; index < std::ssize(graph_.outputs); ++index) {
      const Output& output = graph_.outputs[index];
      if (has_buffer_[index] || output.node != id ||
          address_in(shape, output.strides) != address_in(shape, strides)) {
        continue;
      }
      has_buffer_[index] = true;
      return add_buffer(Buffer::Role::Output, index, id, strides);
    }
    return add_buffer(Buffer::Role::Workspace, 0, id, strides);
  }

  // A buffer that already holds the node with these strides, even as a view of another.
  std::optional<int> find_stored(NodeId id, const Strides& strides) {
    NodeId base = id;
    Index index = axes_of(graph_[id].shape);
    for (; !stored_.contains(base); base = graph_[base].operands[0]) {
      const Node& view = graph_[base];
      if (view.kind != NodeKind::View || view.operands.size() > 1) return std::nullopt;
      Index composed;
      for (const Expr& position : view.index) composed.push_back(at_index(position, index));
      index = std::move(composed);
    }
    const Buffer buffer = pipeline_.buffers[stored_.at(base)];
    if (offset_of(index, buffer.strides) != address_in(graph_[id].shape, strides))
      return std::nullopt;
    if (base == id) return stored_.at(base);
    // A part of the workspace lives only as long as its one buffer.
    if (buffer.role == Buffer::Role::Workspace) return std::nullopt;
    return add_buffer(buffer.role, buffer.index, id, strides);
  }

  void store_operands(std::size_t callee) {
    std::vector<Result> results;
    for (const Output& input : graph_.callees[callee].inputs) {
      const std::optional<int> found = find_stored(inside(input), input.strides);
      if (!found) results.push_back({inside(input), buffer_for(inside(input), input.strides)});
      stored_[input.node] = found ? *found : results.back().buffer;
    }
    if (results.empty()) return;
    for (const NodeId id : anchors_needed_later(results, callee))
      results.push_back({id, buffer_for(id, contiguous_strides(graph_[id].shape))});
    add_stage(results, false);
    for (const auto& [node, buffer] : results) stored_.try_emplace(node, buffer);
  }

  // What the results' stage computes, and later ones should not have to compute again.
  std::vector<NodeId> anchors_needed_later(std::span<const Result> results,
                                           std::size_t callee) const {
    std::vector<bool> now(graph_.nodes.size()), later(now), is_result(now);
    for (const Result& result : results) now[result.node] = is_result[result.node] = true;
    for (const Output& output : graph_.outputs) later[output.node] = true;
    for (const Input& input : graph_.inputs) {
      if (input.updated != kNoNode) later[input.updated] = true;
    }
    for (const Callee& next : std::span(graph_.callees).subspan(callee + 1)) {
      for (const Output& input : next.inputs) later[input.node] = true;
    }

    std::vector<NodeId> anchors;
    for (auto id = static_cast<NodeId>(graph_.nodes.size()); id-- > 0;) {
      if (stored_.contains(id)) continue;
      const bool is_kept = is_result[id] || (now[id] && placements_[id] == Placement::Anchor);
      if (is_kept && later[id] && !is_result[id]) anchors.push_back(id);
      for (const NodeId operand : graph_[id].operands) {
        if (now[id]) now[operand] = true;
        if (later[id] && !is_kept) later[operand] = true;
      }
    }
    return anchors;
  }

  // Inputs are updated only in the last stage, so all the others read their old values.
  void add_stage(std::span<const Result> results, bool is_last) {
    Graph stage{.dims = graph_.dims, .nodes = graph_.nodes, .origins = graph_.origins};
    std::vector<int> given;
    for (const auto& [id, buffer] : stored_) {
      Node& node = stage.nodes[id];
      Input& input = stage.inputs.emplace_back(
          Input{.node = id, .strides = pipeline_.buffers[buffer].strides});
      if (node.kind == NodeKind::Input) {
        input = graph_.inputs[pipeline_.buffers[buffer].index];
        if (!is_last) input.updated = kNoNode;
      }
      node = {.dtype = node.dtype, .shape = node.shape, .origin = node.origin};
      given.push_back(buffer);
    }
    for (const auto& [node, buffer] : results)
      stage.outputs.push_back({.node = node, .strides = pipeline_.buffers[buffer].strides});
    append(fuse(stage), given, results);
  }

  void append(Pipeline stage, std::span<const int> given, std::span<const Result> results) {
    std::vector<int> new_ids;
    for (Buffer& buffer : stage.buffers) {
      if (buffer.role == Buffer::Role::Input) {
        new_ids.push_back(given[buffer.index]);
      } else if (buffer.role == Buffer::Role::Output) {
        new_ids.push_back(results[buffer.index].buffer);
      } else {
        if (buffer.role == Buffer::Role::Packed) buffer.index += std::ssize(pipeline_.packed);
        new_ids.push_back(static_cast<int>(pipeline_.buffers.size()));
        pipeline_.buffers.push_back(std::move(buffer));
      }
    }
    const auto move_steps = [&](std::vector<Step>& from, std::vector<Step>& to) {
      for (Step& step : from) {
        for (Binding& binding : step.bindings) binding.buffer = new_ids[binding.buffer];
        to.push_back(std::move(step));
      }
    };
    move_steps(stage.steps, pipeline_.steps);
    move_steps(stage.repacking, pipeline_.repacking);
    pipeline_.packed.insert(pipeline_.packed.end(), stage.packed.begin(), stage.packed.end());
  }

  const Graph& graph_;
  std::vector<Placement> placements_;
  std::vector<bool> has_buffer_;  // By output.
  std::map<NodeId, int> stored_;  // The buffers of the nodes that are in memory.
  Pipeline pipeline_;
};

}  // namespace

Pipeline fuse_in_stages(const Graph& graph,
                        std::span<const std::shared_ptr<const UserKernel>> kernels) {
  StageLinker linker(graph);
  for (std::size_t k = 0; k < graph.callees.size(); ++k)
    linker.add_callee(k, kernels.empty() ? nullptr : kernels[k]);
  return std::move(linker).finish();
}

}  // namespace ks
