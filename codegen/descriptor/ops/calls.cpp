// One descriptor within another.

#include <fmt/core.h>

#include "codegen/descriptor/op_reader.h"
#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ports.h"
#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

// The same values in a node that nothing is folded through.
Value behind_boundary(Value value) {
  return value.with_node(value.lowering().builder().boundary(value.node()));
}

Scope::Names bind_dims(const Call& call, Callee& callee) {
  Scope::Names names;
  const auto declared = call["descriptor"].find("dims");
  for (const Cursor& entry : declared ? declared->members() : std::vector<Cursor>()) {
    const Dim dim = read_dim(entry);
    const Expr size = dim.min == dim.max ? dim.min : call.scope().size(call["dims"][dim.name]);
    const std::string need = fmt::format("dim {} has bounds", quote(dim.name));
    call.lowering().require_at_most(dim.min, size, need);
    call.lowering().require_at_most(size, dim.max, need);
    callee.dims.push_back(names.dims[dim.name] = size);
  }
  return names;
}

Tensor bind_input(Scope& scope, const Cursor& entry, Value operand, Callee& callee) {
  for (const std::string_view key : {"values", "constant", "updated"}) {
    if (const auto value = entry.find(key)) value->fail("a called descriptor cannot have this");
  }
  const TensorType type = read_tensor_type(scope, entry);
  const Shape& shape = type.layout.shape;
  if (operand.dtype() != type.dtype || operand.shape().size() != shape.size()) {
    entry.fail(fmt::format("it is {}{}, and is given {}{}", name_of(type.dtype),
                           scope.lowering().text(shape), name_of(operand.dtype()),
                           scope.lowering().text(operand.shape())));
  }
  const Value value = behind_boundary(conform(operand, shape, "an operand must fit its input"));
  callee.inputs.push_back({entry["name"].string(), value.node(), type.layout.strides});
  Tensor tensor = scope.memory().allocate(value, type.layout, true);
  scope.define_tensor(entry["name"], tensor);
  return tensor;
}

Results call_descriptor(const Call& call) {
  Scope& scope = call.scope();
  const Cursor& root = call["descriptor"];
  if (scope.is_within_call()) reject("a called descriptor cannot call another");
  check_top_level(root);
  std::vector<Value> operands;
  for (const Cursor& name : call.list("tensors")) operands.push_back(scope.tensor(name).read());
  const std::vector<Cursor> inputs = root["inputs"].items();
  if (inputs.size() != operands.size())
    reject(fmt::format("it has {} inputs, and is given {}", inputs.size(), operands.size()));

  Callee callee{.name = call.has("name") ? call["name"].string() : "", .descriptor = root.text()};
  const Scope::Inner inner(scope, bind_dims(call, callee));
  for (std::size_t k = 0; k < inputs.size(); ++k)
    inputs[k].blame([&] { return bind_input(scope, inputs[k], operands[k], callee); });
  if (const auto ops = root.find("ops")) read_ops(scope, *ops);

  std::vector<Tensor> results;
  for (const Cursor& entry : root["outputs"].items()) {
    if (declares_output(entry)) entry.fail("a called descriptor must compute its outputs");
    Output output = entry.blame([&] { return read_output(scope, entry); });
    const Value value = behind_boundary(Value(scope.lowering(), output.node));
    output.node = value.node();
    results.push_back(scope.memory().allocate(value, {value.shape(), output.strides, 0}));
    callee.outputs.push_back(std::move(output));
  }
  scope.lowering().graph().callees.push_back(std::move(callee));
  return results;
}

}  // namespace

void add_calls(OpTable& table) {
  table.add("call(*tensors; descriptor, dims={}, name=null)", call_descriptor);
}

}  // namespace ks::descriptor
