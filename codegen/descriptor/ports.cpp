#include "codegen/descriptor/ports.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/descriptor/dtype_names.h"

namespace ks::descriptor {
namespace {

constexpr std::int64_t kVersion = 1;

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

// Its values come from a user's kernel. See Graph::is_declared().
void declare_output(Scope& scope, const Cursor& entry) {
  const TensorType type = read_tensor_type(scope, entry);
  const NodeId node = scope.lowering().builder().input(type.dtype, type.layout.shape);
  if (type.lanes != 0) entry["dtype"].fail("an output has its lanes as an axis of its shape");
  scope.define_tensor(entry["name"], scope.memory().allocate(Value(scope.lowering(), node)));
}

}  // namespace

void check_top_level(const Cursor& root) {
  // A later version may have keys that this one would call unknown.
  if (const auto version = root.find("version"); version && version->integer() != kVersion) {
    version->fail(
        fmt::format("this Kernsmith reads version {}, not {}", kVersion, version->integer()));
  }
  if (root.find("source") && root.find("entry")) {
    root.fail(
        "this is a kernel file, not a descriptor: give its descriptor, and this with --kernel or "
        "kernels=");
  }
  root.allow_keys({"version", "name", "dims", "inputs", "ops", "outputs"});
  if (!root.find("version")) root.fail(fmt::format("\"version\": {} is missing", kVersion));
}

Dim read_dim(const Cursor& entry) {
  entry.allow_keys({"min", "opt", "max"});
  const auto opt = entry.find("opt");
  Dim dim{entry.key(), entry["min"].integer(), opt.value_or(entry["max"]).integer(),
          entry["max"].integer()};
  if (dim.min < 0 || dim.min > dim.opt || dim.opt > dim.max) {
    entry.fail(fmt::format("expected 0 <= min <= opt <= max, found {}, {} and {}", dim.min, dim.opt,
                           dim.max));
  }
  return dim;
}

TensorType read_tensor_type(Scope& scope, const Cursor& entry) {
  const VectorDType dtype = read_vector_dtype(entry["dtype"]);
  const Shape shape = scope.axis_sizes(entry["shape"]);
  entry["shape"].blame([&] { scope.lowering().require_valid(shape); });
  Layout layout = read_layout(scope, entry.find("strides"), shape);
  if (dtype.lanes != 0) {
    // Strides count whole vectors, which keeps each of them aligned.
    for (Expr& stride : layout.strides) stride = stride * dtype.lanes;
    layout.shape.emplace_back(dtype.lanes);
    layout.strides.emplace_back(1);
  }
  return {dtype.element, dtype.lanes, std::move(layout)};
}

Tensor read_input(Scope& scope, const Cursor& entry) {
  entry.allow_keys(
      {"name", "dtype", "shape", "strides", "values", "range", "constant", "updated", "gguf_type"});
  if (const auto type = entry.find("gguf_type")) type->string();  // Only the command uses it.
  Lowering& lowering = scope.lowering();
  lowering.set_place(entry.path());
  auto [dtype, lanes, layout] = read_tensor_type(scope, entry);
  Input input{.name = entry["name"].string(),
              .node = lowering.builder().input(dtype, layout.shape),
              .strides = layout.strides,
              .lanes = std::max(lanes, 1)};
  if (const auto range = entry.find("range")) input.range = read_range(*range);
  if (const auto constant = entry.find("constant"); constant && constant->boolean()) {
    const auto varies = [](const Expr& size) { return !size.is_constant(); };
    if (entry.find("values") || std::ranges::any_of(layout.shape, varies) ||
        std::ranges::any_of(layout.strides, varies)) {
      constant->fail("a constant's shape, strides and values cannot depend on dims");
    }
    input.constant = true;
  }
  if (const auto updated = entry.find("updated"); updated && updated->boolean()) {
    if (entry.find("values")) updated->fail("a shape tensor cannot be updated");
    input.updated = lowering.builder().input(dtype, layout.shape);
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

bool declares_output(const Cursor& entry) {
  return !entry.is_string() && (entry.find("dtype") || entry.find("shape"));
}

Output read_output(Scope& scope, const Cursor& entry) {
  scope.lowering().set_place(entry.path());
  if (!entry.is_string()) entry.allow_keys({"name", "strides", "dtype", "shape"});
  if (declares_output(entry)) declare_output(scope, entry);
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

}  // namespace ks::descriptor
