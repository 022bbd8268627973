// The top level of a descriptor: its dims, inputs and outputs.

#include "codegen/descriptor/descriptor.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "codegen/descriptor/dtype_names.h"
#include "codegen/descriptor/limits.h"
#include "codegen/descriptor/op_reader.h"
#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

constexpr std::int64_t kVersion = 1;

void read_dim(Scope& scope, const Cursor& entry) {
  entry.allow_keys({"min", "opt", "max"});
  const auto opt = entry.find("opt");
  Dim dim{entry.key(), entry["min"].integer(), opt.value_or(entry["max"]).integer(),
          entry["max"].integer()};
  if (dim.min < 0 || dim.min > dim.opt || dim.opt > dim.max) {
    entry.fail(fmt::format("expected 0 <= min <= opt <= max, found {}, {} and {}", dim.min, dim.opt,
                           dim.max));
  }
  scope.define_dim(entry, std::move(dim));
}

Layout read_layout(Scope& scope, const std::optional<Cursor>& strides, Shape shape) {
  if (!strides) return Layout::contiguous(std::move(shape));
  Layout layout{std::move(shape), scope.axis_sizes(*strides), 0};
  if (layout.strides.size() != layout.shape.size()) {
    strides->fail(fmt::format("expected {} strides, one for each size of {}", layout.shape.size(),
                              scope.lowering().text(layout.shape)));
  }
  for (const Expr& stride : layout.strides) {
    strides->blame(
        [&] { scope.lowering().require_at_most(0, stride, "strides must not be negative"); });
  }
  return layout;
}

std::pair<double, double> read_range(const Cursor& range) {
  const std::vector<Cursor> ends = range.items();
  if (ends.size() != 2 || !ends[0].is_scalar() || !ends[1].is_scalar() ||
      ends[0].scalar().real() > ends[1].scalar().real()) {
    range.fail("expected [low, high]: two finite numbers, in order");
  }
  return {ends[0].scalar().real(), ends[1].scalar().real()};
}

// What a shape tensor holds, made from the dims, since only the host may read the tensor itself.
Value shape_tensor_contents(Value tensor, const std::vector<Expr>& values, const Cursor& place) {
  if (!is_integer(tensor.dtype())) place.fail("a shape tensor must have an integer dtype");
  const Shape flat = {static_cast<std::int64_t>(values.size())};
  if (values.empty() || element_count(tensor.shape()) != flat[0]) {
    place.fail(fmt::format(
        "expected one value for each element of a fixed, non-empty shape; found {} for {}",
        values.size(), tensor.lowering().text(tensor.shape())));
  }
  std::vector<Value> elements;
  elements.reserve(values.size());
  for (const Expr& value : values) {
    elements.push_back(iota(tensor.lowering(), {1}, value, tensor.dtype()));
  }
  return reshape(concat(elements, 0), tensor.shape());
}

Tensor read_input(Scope& scope, const Cursor& entry) {
  entry.allow_keys(
      {"name", "dtype", "shape", "strides", "values", "range", "constant", "gguf_type"});
  if (const auto type = entry.find("gguf_type")) type->string();  // Only the command uses it.
  Lowering& lowering = scope.lowering();
  lowering.set_place(entry.path());
  const VectorDType dtype = read_vector_dtype(entry["dtype"]);
  const Shape shape = scope.axis_sizes(entry["shape"]);
  entry["shape"].blame([&] { lowering.require_valid(shape); });
  Layout layout = read_layout(scope, entry.find("strides"), shape);
  if (dtype.lanes != 0) {
    // Strides count whole vectors, which keeps each of them aligned.
    for (Expr& stride : layout.strides) stride = stride * dtype.lanes;
    layout.shape.emplace_back(dtype.lanes);
    layout.strides.emplace_back(1);
  }

  Input input{.name = entry["name"].string(),
              .node = lowering.builder().input(dtype.element, layout.shape),
              .strides = layout.strides,
              .lanes = std::max(dtype.lanes, 1)};
  if (const auto range = entry.find("range")) input.range = read_range(*range);
  if (const auto constant = entry.find("constant"); constant && constant->boolean()) {
    const auto varies = [](const Expr& size) { return !size.is_constant(); };
    if (entry.find("values") || std::ranges::any_of(layout.shape, varies) ||
        std::ranges::any_of(layout.strides, varies)) {
      constant->fail("a constant's shape, strides and values cannot depend on dims");
    }
    input.constant = true;
  }
  Value contents(lowering, input.node);
  if (const auto values = entry.find("values")) {
    input.values = scope.sizes(*values);
    contents = shape_tensor_contents(contents, input.values, *values);
  }
  Tensor tensor = scope.memory().allocate(contents, std::move(layout), !input.values.empty());
  scope.define_tensor(entry["name"], tensor);
  lowering.graph().inputs.push_back(std::move(input));
  return tensor;
}

Output read_output(Scope& scope, const Cursor& entry) {
  scope.lowering().set_place(entry.path());
  if (!entry.is_string()) entry.allow_keys({"name", "strides"});
  const Cursor name = entry.is_string() ? entry : entry["name"];
  const auto strides = entry.is_string() ? std::nullopt : entry.find("strides");
  const Value value = scope.tensor(name).read();
  Layout layout = read_layout(scope, strides, value.shape());
  Lowering& lowering = scope.lowering();
  if (strides && layout.overlaps_itself(lowering.graph().opt_dims(), lowering.typical_dims())) {
    strides->fail("several elements of the output would share one place in memory");
  }
  return {name.string(), value.node(), std::move(layout.strides)};
}

std::vector<Cursor> optional_items(const Cursor& object, std::string_view key) {
  const auto list = object.find(key);
  return list ? list->items() : std::vector<Cursor>{};
}

Graph read_descriptor(const Cursor& root) {
  // A later version may have keys that this one would call unknown.
  if (const auto version = root.find("version"); version && version->integer() != kVersion) {
    version->fail(
        fmt::format("this Kernsmith reads version {}, not {}", kVersion, version->integer()));
  }
  root.allow_keys({"version", "name", "dims", "inputs", "ops", "outputs"});
  if (!root.find("version")) root.fail(fmt::format("\"version\": {} is missing", kVersion));

  Scope scope;
  Graph& graph = scope.lowering().graph();
  if (const auto name = root.find("name")) graph.name = name->string();
  if (const auto dims = root.find("dims")) {
    const std::vector<Cursor> members = dims->members();
    if (members.size() > kMostDims) dims->fail(fmt::format("there may be at most {}", kMostDims));
    for (const Cursor& entry : members) read_dim(scope, entry);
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
    if (input.values.empty() && contents != input.node) input.updated = contents;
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
