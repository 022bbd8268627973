#include "runtime/program/kernel_name.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

namespace ks {
namespace {

constexpr std::size_t kMostOpsInAName = 4;

// How much an op says about the kernel that it is in.
enum class Prominence : std::uint8_t { Layout, Elementwise, Reduction, Product };

Prominence prominence_of(const Node& node) {
  switch (node.kind) {
    case NodeKind::Matmul:
    case NodeKind::Attention:
      return Prominence::Product;
    case NodeKind::Reduce:
    case NodeKind::Scan:
    case NodeKind::Sort:
    case NodeKind::Scatter:
      return Prominence::Reduction;
    case NodeKind::Map:
      return node.op == Op::Copy || node.op == Op::Cast ? Prominence::Layout
                                                        : Prominence::Elementwise;
    case NodeKind::View:
      return node.operands.size() > 1 ? Prominence::Reduction : Prominence::Layout;  // A gather.
    case NodeKind::Concat:
    case NodeKind::Pad:
      return Prominence::Elementwise;
    default:
      return Prominence::Layout;
  }
}

// The most prominent op and those after it. What comes before is mostly dequantising weights.
std::vector<const Origin*> main_ops(const Graph& graph, const Step& step) {
  std::map<int, Prominence> ops;
  for (const int origin : step.origins) ops[origin] = Prominence::Layout;
  for (const Node& node : graph.nodes) {
    if (const auto op = ops.find(node.origin); op != ops.end())
      op->second = std::max(op->second, prominence_of(node));
  }
  const auto first = std::ranges::max_element(ops, {}, [](const auto& op) { return op.second; });
  std::vector<const Origin*> chosen;
  for (auto op = first; op != ops.end(); ++op) {
    if (op->second != Prominence::Layout || first->second == Prominence::Layout)
      chosen.push_back(&graph.origins[op->first]);
  }
  return chosen;
}

std::string list_ops(const std::vector<const Origin*>& ops) {
  std::vector<std::string> listed;
  std::string text;
  for (const Origin* op : ops) {
    if (std::ranges::count(listed, op->op) > 0) continue;
    if (listed.size() == kMostOpsInAName) return text + ", ...";
    text += (listed.empty() ? "" : ", ") + op->op;
    listed.push_back(op->op);
  }
  return text;
}

// "blk.0.ffn_up" if it reads the constant "blk.0.ffn_up.weight", be that repacked or not.
std::string module_of_weights(const Graph& graph, const Pipeline& pipeline, const Step& step) {
  for (const Binding& binding : step.bindings) {
    if (pipeline.buffers[binding.buffer].role != Buffer::Role::Packed) continue;
    for (const Step& packer : pipeline.repacking) {
      if (&packer == &step) break;
      if (std::ranges::count(packer.bindings, binding.buffer, &Binding::buffer) > 0)
        return module_of_weights(graph, pipeline, packer);
    }
  }
  std::string module;
  std::size_t most_axes = 0;  // A product is named after its matrix, and not a fused norm's scale.
  for (const Binding& binding : step.bindings) {
    const Buffer& buffer = pipeline.buffers[binding.buffer];
    if (buffer.role != Buffer::Role::Input || buffer.shape.size() <= most_axes) continue;
    const Input& input = graph.inputs[buffer.index];
    const std::size_t dot = input.name.rfind('.');
    if (!input.constant || input.updated != kNoNode || dot == std::string::npos) continue;
    module = input.name.substr(0, dot);
    most_axes = buffer.shape.size();
  }
  return module;
}

std::string for_any_layer(std::string module) {
  for (std::size_t begin = 0; begin < module.size();) {
    const std::size_t end = std::min(module.find('.', begin), module.size());
    if (end > begin && module.find_first_not_of("0123456789", begin) >= end)
      return module.replace(begin, end - begin, "*");
    begin = end + 1;
  }
  return module;
}

}  // namespace

std::string name_kernel(const Graph& graph, const Pipeline& pipeline, const Step& step,
                        bool is_shared) {
  const std::vector<const Origin*> ops = main_ops(graph, step);
  if (ops.empty()) return "";
  const std::string& result = ops.front()->out;
  const std::size_t colon = result.rfind(':');
  const std::string module = colon == std::string::npos ? module_of_weights(graph, pipeline, step)
                                                        : result.substr(0, colon);
  if (module.empty()) return list_ops(ops);
  return (is_shared ? for_any_layer(module) : module) + ": " + list_ops(ops);
}

}  // namespace ks
