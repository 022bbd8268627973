#include "codegen/render/remarks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "codegen/fusion/lowering.h"
#include "codegen/ir/cone.h"
#include "codegen/ir/factors.h"
#include "codegen/schedules/products/attention.h"
#include "codegen/schedules/products/experts.h"
#include "codegen/schedules/products/quantized.h"

namespace ks {
namespace {

// A tensor is the matrix, or its codes, and not its scales, if it has this share of its elements.
constexpr std::int64_t kLeastShare = 12;

std::string label(const Graph& graph, const Buffer& buffer, NodeId node, const DimValues& sizes) {
  return fmt::format("{}: {}[{}]", tensor_name(graph, buffer, node), name_of(buffer.dtype),
                     fmt::join(evaluate(buffer.shape, sizes), ", "));
}

// Why a value that is computed from stored codes is not computed by the product that reads it.
// Nothing, if it is not made from such codes.
std::optional<std::string> why_in_memory(const Graph& graph, NodeId root, std::int64_t elements,
                                         const DimValues& sizes) {
  std::string why;
  bool has_codes = false;
  std::set<NodeId> seen;
  for (std::vector<NodeId> pending{root}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    const Node& node = graph[id];
    if (!seen.insert(id).second || !summed_sizes(graph, node).empty()) continue;
    pending.insert(pending.end(), node.operands.begin(), node.operands.end());
    const std::int64_t count = element_count(node.shape).evaluate(sizes);
    has_codes |= node.kind == NodeKind::Input && count * 32 >= elements &&
                 (!is_floating(node.dtype) || size_of(node.dtype) == 1);
    if (!why.empty() || count * kLeastShare < elements) continue;
    if (node.kind == NodeKind::Scatter) {
      why = " assigns to part of a tensor, and such parts fuse only if they fill a new one";
    } else if (node.kind == NodeKind::Reduce || node.kind == NodeKind::Scan) {
      why = " combines several of its elements";
    } else if (node.kind == NodeKind::Map && info(node.op).ulps > 0) {
      why = " is a math function of each element";
    } else {
      continue;
    }
    why.insert(0, describe(graph, id));
  }
  if (!has_codes) return std::nullopt;
  return why.empty() ? "the work that makes it is too long to repeat in the product" : why;
}

void remark_on_matrix(const Graph& graph, const Pipeline& pipeline, const Step& step,
                      const RenderedKernel& rendered, const Problem& problem,
                      std::vector<std::string>& remarks) {
  const ProductShape shape = gemv_shape(problem);
  const std::int64_t elements = (shape.columns.count * shape.size_k).evaluate(problem.sizes);
  const std::vector<bool> needed = cone_of(problem.kernel, shape.columns.factor);
  std::set<int> seen;
  bool is_constant = true;
  for (const Access& access : problem.kernel.accesses()) {
    if (access.load == kNoValue || !needed[access.load] || !seen.insert(access.buffer).second)
      continue;
    const Binding& binding = step.bindings[access.buffer];
    const Buffer& buffer = pipeline.buffers[binding.buffer];
    is_constant &= buffer.role == Buffer::Role::Constant ||
                   (buffer.role == Buffer::Role::Input && graph.inputs[buffer.index].constant);
    if (binding.before == kNoNode || graph[binding.before].operands.empty() ||
        element_count(buffer.shape).evaluate(problem.sizes) * kLeastShare < elements) {
      continue;
    }
    if (const auto why = why_in_memory(graph, binding.before, elements, problem.sizes)) {
      remarks.push_back(
          fmt::format("The dequantised matrix is written to memory first ({}), because {}.",
                      label(graph, buffer, binding.before, problem.sizes), *why));
    }
  }
  if (shape.columns.factor.dequantized && is_constant) {
    remarks.emplace_back(
        "The constant matrix is read as it is stored, which is slower. To be repacked it must be "
        "the right factor, with at least 16 columns, a K that is a multiple of 32, and weights of "
        "the form scale * (slope * level + offset).");
  }
  if (shape.columns.factor.dequantized && rendered.schedule == "gemv") {
    ValueDag values = problem.kernel.values;
    remarks.push_back(fmt::format(
        "Each weight is dequantised on its own, which is many times slower than a group at a time, "
        "because {}.",
        analyse_factor(values, shape, shape.columns)
            ? "its layout does not repeat within 512 weights, or K is not a whole number of repeats"
            : "it is not a function of one code of up to 8 bits, and of values that are the same "
              "for each 4 weights along K"));
  }
}

}  // namespace

std::string tensor_name(const Graph& graph, const Buffer& buffer, NodeId node) {
  if (buffer.role == Buffer::Role::Input) return graph.inputs[buffer.index].name;
  if (buffer.role == Buffer::Role::Output) return graph.outputs[buffer.index].name;
  if (buffer.role == Buffer::Role::Packed) return fmt::format("{} (packed)", buffer.index);
  const int origin = graph[node].origin;
  const std::string kind = buffer.role == Buffer::Role::Constant ? "constant" : "temporary";
  return origin < 0 ? kind : fmt::format("{} ({})", graph.origins[origin].out, kind);
}

std::string shape_text(const Problem& problem) {
  const auto size = [&](const Expr& count) { return count.evaluate(problem.sizes); };
  const auto in_batches = [&](const Expr& batches, const std::string& sizes) {
    return size(batches) == 1 ? sizes : fmt::format("{} batches of {}", size(batches), sizes);
  };
  if (!problem.kernel.product && !problem.kernel.attention) {
    const std::vector<std::int64_t> sizes = evaluate(problem.kernel.shape, problem.sizes);
    return sizes.empty() ? "1" : fmt::format("{}", fmt::join(sizes, " x "));
  }
  if (problem.kernel.attention) {
    const AttentionShape shape(problem);
    return in_batches(shape.batches(),
                      fmt::format("{} queries, {} keys, {} features", size(shape.rows()),
                                  size(shape.keys()), shape.size(shape.feature_axis)));
  }
  if (const auto& experts = problem.kernel.product->experts) {
    const std::vector<std::int64_t> columns(problem.kernel.product->rights.size(),
                                            size(problem.kernel.shape.end()[-2]));
    return fmt::format("M={} among {} experts of N={} K={}",
                       size(rows_of_all_experts(problem.kernel)), size(experts->count),
                       fmt::join(columns, "+"), size(problem.kernel.shape.back()));
  }
  std::vector<std::int64_t> columns;
  for (const Kernel* member : problem.kernel.members()) {
    const ProductShape shape({*member, problem.target, problem.sizes});
    columns.insert(columns.end(), member->product.value().rights.size(), size(shape.columns.count));
  }
  const ProductShape shape(problem);
  return in_batches(shape.batches(), fmt::format("M={} N={} K={}", size(shape.rows.count),
                                                 fmt::join(columns, "+"), size(shape.size_k)));
}

std::vector<std::string> remarks_on(const Graph& graph, const Pipeline& pipeline, const Step& step,
                                    const RenderedKernel& rendered, const Problem& problem) {
  std::vector<std::string> remarks;
  for (const Kernel* member : problem.kernel.members()) {
    if (!member->product || member->product->is_packed() || member->product->is_convolution)
      continue;
    const Problem own{*member, problem.target, problem.sizes};
    remark_on_matrix(graph, pipeline, step, rendered, *ScheduledProblem(own), remarks);
  }
  for (const auto& [number, gather] : rendered.gathers) {
    const Binding& binding = step.bindings[number];
    remarks.push_back(fmt::format(
        "A load is gathered lane by lane ({}), because {}.",
        label(graph, pipeline.buffers[binding.buffer], binding.before, problem.sizes),
        gather == Gather::ByData ? "its positions are read from another tensor"
                                 : "the elements that are used together do not lie together"));
  }
  return remarks;
}

}  // namespace ks
