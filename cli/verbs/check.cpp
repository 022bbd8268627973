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

std::vector<reference::Estimate> expect(const Graph& graph, const Inputs& inputs) {
  return reference::interpret(graph, inputs.dims, reference::bind_inputs(graph, inputs.tensors),
                              result_nodes(graph));
}

std::vector<Verdict> judge(const Graph& graph, const Inputs& inputs,
                           const std::vector<HostTensor>& results) {
  const std::vector<NodeId> nodes = result_nodes(graph);
  const std::vector<reference::Estimate> expected = expect(graph, inputs);
  std::vector<Verdict> verdicts(nodes.size());
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    verdicts[k].mismatch = reference::mismatch(results.at(k), expected[k]);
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

void check_on_non_finite(const Graph& graph, const Run& run, Inputs inputs,
                         std::vector<Verdict>& verdicts) {
  if (!reference::add_non_finite_values(graph, inputs.dims, inputs.tensors)) return;
  std::vector<reference::Estimate> expected;
  try {
    expected = expect(graph, inputs);
  } catch (const std::invalid_argument&) {
    return;  // A NaN became an index or a divisor.
  }
  const std::vector<HostTensor> results = run(inputs);
  for (std::size_t k = 0; k < verdicts.size(); ++k) {
    if (const auto wrong = reference::mismatch(results[k], expected[k])) {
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

std::vector<Verdict> check_results(const Graph& graph, const Run& run, Inputs& inputs,
                                   std::vector<HostTensor>& results) {
  std::vector<Verdict> verdicts = judge(graph, inputs, results);
  for (const auto& reals : std::span(reference::kRealRanges).subspan(1)) {
    if (!is_undecided(verdicts)) break;
    Inputs other = inputs;
    generate_missing(graph, other, {.reals = reals});
    if (other.tensors == inputs.tensors) break;
    std::vector<HostTensor> other_results = run(other);
    std::vector<Verdict> other_verdicts = judge(graph, other, other_results);
    if (is_undecided(other_verdicts)) continue;
    inputs = std::move(other);
    results = std::move(other_results);
    verdicts = std::move(other_verdicts);
  }
  if (!any_has(verdicts, &Verdict::mismatch) && !is_undecided(verdicts)) {
    check_on_non_finite(graph, run, inputs, verdicts);
  }
  return verdicts;
}

}  // namespace ks::cli
