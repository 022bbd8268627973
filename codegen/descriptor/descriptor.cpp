// The top level of a descriptor.

#include "codegen/descriptor/descriptor.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "codegen/descriptor/limits.h"
#include "codegen/descriptor/op_reader.h"
#include "codegen/descriptor/ports.h"
#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

std::vector<Cursor> optional_items(const Cursor& object, std::string_view key) {
  const auto list = object.find(key);
  return list ? list->items() : std::vector<Cursor>{};
}

Graph read_descriptor(const Cursor& root) {
  check_top_level(root);
  Scope scope;
  Graph& graph = scope.lowering().graph();
  if (const auto name = root.find("name")) graph.name = name->string();
  if (const auto dims = root.find("dims")) {
    const std::vector<Cursor> members = dims->members();
    if (members.size() > kMostDims) dims->fail(fmt::format("there may be at most {}", kMostDims));
    for (const Cursor& entry : members) scope.define_dim(entry, read_dim(entry));
  }
  const std::vector<Cursor> entries = optional_items(root, "inputs");
  std::vector<Tensor> inputs;
  for (const Cursor& entry : entries) {
    inputs.push_back(entry.blame([&] { return read_input(scope, entry); }));
  }
  if (const auto ops = root.find("ops")) read_ops(scope, *ops);

  std::unordered_set<std::string> listed;
  for (const Cursor& entry : root["outputs"].items()) {
    Output output = entry.blame([&] { return read_output(scope, entry); });
    if (!listed.insert(output.name).second) entry.fail(quote(output.name) + " is listed twice");
    graph.outputs.push_back(std::move(output));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    scope.lowering().set_place(entries[i].path());
    const NodeId contents = entries[i].blame([&] { return inputs[i].read().node(); });
    Input& input = graph.inputs[i];
    if (input.values.empty() && contents != input.node) {
      if (input.updated != kNoNode) entries[i]["updated"].fail("leave this out, since ops say how");
      input.updated = contents;
    }
    if (input.constant && input.updated != kNoNode) entries[i].fail("ops update this constant");
  }
  // So a call's tensors have the same positions in the call and in the graph.
  std::ranges::stable_partition(graph.inputs, [](const Input& input) { return !input.constant; });
  return scope.lowering().finish();
}

}  // namespace
}  // namespace ks::descriptor

ks::Graph ks::parse_descriptor(std::string_view text) {
  const descriptor::Json json =
      descriptor::parse_json(text, {descriptor::kMostBytes, descriptor::kMostJsonValues});
  return descriptor::read_descriptor(descriptor::Cursor(json));
}
