#include "codegen/descriptor/ops/pointwise.h"

#include <fmt/core.h>

#include <array>

#include "codegen/descriptor/ops/families.h"

namespace ks::descriptor {

Promoted promote(std::vector<Value> operands, Rule rule) {
  DType dtype = result_type(operands);
  expect_category(dtype, rule.categories);
  if (rule.to_floating) dtype = floating_type(dtype);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool exact = i >= rule.first_exact_scalar && operands[i].rank() == 0;
    operands[i] = (exact ? operands[i] : operands[i].to(dtype)).to(compute_type(dtype));
  }
  return {dtype, std::move(operands)};
}

Promoted promote(const Call& call, Rule rule) {
  std::vector<Value> operands;
  for (const Parameter& parameter : call.parameters()) {
    if (parameter.is_operand && call.has(parameter.name)) {
      operands.push_back(call.value(parameter.name));
    }
  }
  return promote(std::move(operands), rule);
}

void PointwiseOps::add_formula(std::string_view signature, Rule rule,
                               std::function<Value(const std::vector<Value>&)> formula) {
  auto lower = [rule, formula = std::move(formula)](const Call& call) -> Results {
    Promoted x = promote(call, rule);
    for (const Parameter& parameter : call.parameters()) {
      if (parameter.is_operand) continue;
      x.operands.push_back(call.number(parameter.name).to(compute_type(x.dtype)));
    }
    return call.like_operands(x.round(formula(x.operands)));
  };
  table_.add({std::string(signature), std::move(lower)});
}

void PointwiseOps::add(std::string_view signature, Rule rule, Value (*formula)(Value)) {
  add_formula(signature, rule, [formula](const auto& x) { return formula(x[0]); });
}

void PointwiseOps::add(std::string_view signature, Rule rule, Value (*formula)(Value, Value)) {
  add_formula(signature, rule, [formula](const auto& x) { return formula(x[0], x[1]); });
}

void PointwiseOps::add(std::string_view signature, Rule rule,
                       Value (*formula)(Value, Value, Value)) {
  add_formula(signature, rule, [formula](const auto& x) { return formula(x[0], x[1], x[2]); });
}

void PointwiseOps::add(std::string_view signature, Rule rule,
                       Value (*formula)(Value, Value, Value, Value)) {
  add_formula(signature, rule,
              [formula](const auto& x) { return formula(x[0], x[1], x[2], x[3]); });
}

void PointwiseOps::add(std::string_view signature, Rule rule, Op primitive) {
  add_formula(signature, rule, [primitive](const auto& x) { return apply(primitive, x); });
}

void add_remaining_primitives(OpTable& table) {
  constexpr std::array kOperands = {"input", "input, other", "input, other, third"};
  for (const OpInfo& entry : kOps) {
    if (table.find(entry.name) != nullptr || entry.typing == Typing::Convert) continue;
    const Rule rule = entry.categories == kReal     ? kToFloat
                      : entry.categories == kNumber ? kAnyDType
                                                    : Rule{entry.categories};
    PointwiseOps(table).add(fmt::format("{}({})", entry.name, kOperands.at(entry.arity - 1)), rule,
                            entry.op);
  }
}

}  // namespace ks::descriptor
