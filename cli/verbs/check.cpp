#include "cli/verbs/check.h"

#include <algorithm>
#include <span>

#include "codegen/reference/blindness.h"
#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"
#include "codegen/reference/strided.h"
#include "runtime/program/constant_source.h"
#include "runtime/program/staging.h"

namespace ks::cli {
namespace {

std::vector<NodeId> result_nodes(const Graph& graph) {
  std::vector<NodeId> nodes;
  for (const Output& output : graph.outputs) nodes.push_back(output.node);
  for (const Input& input : graph.inputs) {
    if (input.updated != kNoNode) nodes.push_back(input.updated);
  }
  return nodes;
}

// Empty for generated code.
std::map<NodeId, Tolerance> tolerances_of(const Specification& specification) {
  const Graph& graph = specification.graph;
  std::map<NodeId, Tolerance> tolerances;
  for (const Step& step : specification.pipeline.steps) {
    for (std::size_t i = 0; i < step.tolerances.size(); ++i) {
      const Buffer& buffer = specification.pipeline.buffers[step.bindings[i].buffer];
      if (buffer.role == Buffer::Role::Input)
        tolerances[graph.inputs[buffer.index].updated] = step.tolerances[i];
      if (buffer.role == Buffer::Role::Output)
        tolerances[graph.outputs[buffer.index].node] = step.tolerances[i];
    }
  }
  return tolerances;
}

std::optional<std::string> compare(const Specification& specification, NodeId node,
                                   const HostTensor& got, const reference::Estimate& expected) {
  const std::map<NodeId, Tolerance> tolerances = tolerances_of(specification);
  const auto found = tolerances.find(node);
  return reference::mismatch(
      got, expected, found == tolerances.end() ? std::nullopt : std::optional(found->second));
}

std::vector<reference::Estimate> expect(const Specification& specification, const Inputs& inputs) {
  const Graph& graph = specification.graph;
  const std::vector<NodeId> nodes = result_nodes(graph);
  reference::NodeValues known = reference::bind_inputs(graph, inputs.tensors);
  known.insert(specification.answers.begin(), specification.answers.end());
  std::vector<HostTensor> by_default;
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    if (!graph.is_declared(nodes[k]) || known.contains(nodes[k])) continue;
    if (!specification.run_default)
      throw std::invalid_argument("--check: no ops say what this bundle's results must be");
    if (by_default.empty()) by_default = specification.run_default(inputs);
    known[nodes[k]] = by_default[k];
  }
  return reference::interpret(graph, inputs.dims, std::move(known), nodes);
}

std::vector<Verdict> judge(const Specification& specification, const Inputs& inputs,
                           const std::vector<HostTensor>& results) {
  const Graph& graph = specification.graph;
  const std::vector<NodeId> nodes = result_nodes(graph);
  const std::vector<reference::Estimate> expected = expect(specification, inputs);
  std::vector<Verdict> verdicts(nodes.size());
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    verdicts[k].mismatch = compare(specification, nodes[k], results.at(k), expected[k]);
    if (verdicts[k].mismatch) continue;
    verdicts[k].inconclusive = reference::blindness(graph, nodes[k], expected[k]);
  }
  return verdicts;
}

bool any_has(const std::vector<Verdict>& verdicts, std::optional<std::string> Verdict::* reason) {
  return std::ranges::any_of(verdicts, [&](const Verdict& v) { return (v.*reason).has_value(); });
}

bool is_undecided(const std::vector<Verdict>& verdicts) {
  return any_has(verdicts, &Verdict::inconclusive) && !any_has(verdicts, &Verdict::mismatch);
}

void check_on_non_finite(const Specification& specification, const Run& run, Inputs inputs,
                         std::vector<Verdict>& verdicts) {
  const Graph& graph = specification.graph;
  const std::vector<NodeId> nodes = result_nodes(graph);
  // Only ops say what becomes of a NaN.
  if (!specification.answers.empty() ||
      std::ranges::any_of(nodes, [&](NodeId node) { return graph.is_declared(node); }))
    return;
  if (!reference::add_non_finite_values(graph, inputs.dims, inputs.tensors)) return;
  std::vector<reference::Estimate> expected;
  try {
    expected = expect(specification, inputs);
  } catch (const std::invalid_argument&) {
    return;  // A NaN became an index or a divisor.
  }
  const std::vector<HostTensor> results = run(inputs);
  for (std::size_t k = 0; k < verdicts.size(); ++k) {
    if (const auto wrong = compare(specification, nodes[k], results[k], expected[k])) {
      verdicts[k].mismatch = "with NaN and infinities among the inputs, " + *wrong;
    }
  }
}

HostTensor read_state(const Program& program, const Input& state) {
  const Footprint footprint = declared_footprint(program.graph(), state);
  std::vector<std::byte> bytes(footprint.bytes());
  program.device().download(bytes.data(), program.state(state.name).get(), bytes.size());
  return reference::read_strided(bytes.data(), program.graph()[state.node].dtype, footprint.shape,
                                 footprint.strides);
}

}  // namespace

std::vector<HostTensor> run_once(const Program& program, const Inputs& inputs) {
  const Graph& graph = program.graph();
  std::vector<HostTensor> tensors(inputs.tensors.begin(),
                                  inputs.tensors.begin() + std::ssize(arguments_of(graph)));
  std::vector<HostTensor> results = run_staged(program, tensors, inputs.dims);
  for (std::size_t k = 0; k < graph.inputs.size(); ++k) {
    const Input& input = graph.inputs[k];
    if (input.updated == kNoNode) continue;
    results.push_back(input.constant ? read_state(program, input) : std::move(tensors[k]));
  }
  return results;
}

std::vector<Verdict> check_results(const Specification& specification, const Run& run,
                                   Inputs& inputs, std::vector<HostTensor>& results) {
  std::vector<Verdict> verdicts = judge(specification, inputs, results);
  for (const auto& reals : std::span(reference::kRealRanges).subspan(1)) {
    if (!is_undecided(verdicts)) break;
    Inputs other = inputs;
    generate_missing(specification.graph, other, {.reals = reals});
    if (other.tensors == inputs.tensors) break;
    std::vector<HostTensor> other_results = run(other);
    std::vector<Verdict> other_verdicts = judge(specification, other, other_results);
    if (is_undecided(other_verdicts)) continue;
    inputs = std::move(other);
    results = std::move(other_results);
    verdicts = std::move(other_verdicts);
  }
  if (!any_has(verdicts, &Verdict::mismatch) && !is_undecided(verdicts)) {
    check_on_non_finite(specification, run, inputs, verdicts);
  }
  return verdicts;
}

}  // namespace ks::cli
