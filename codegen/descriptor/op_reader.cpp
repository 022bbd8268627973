#include "codegen/descriptor/op_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "codegen/descriptor/limits.h"
#include "codegen/descriptor/op_table.h"
#include "codegen/descriptor/promotion.h"
#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

// An entry of "ops", with its op looked up.
struct Step {
  Cursor entry;
  std::string name;
  const OpDefinition* definition;
  bool in_place;
  std::vector<Cursor> outs;  // A null drops that result.
};

Step read_step(const Cursor& entry) {
  if (!entry.find("op")) {
    for (const Cursor& member : entry.members()) {
      if (lower_case(member.key()).starts_with("op")) {
        member.fail(fmt::format("unknown key {}; did you mean \"op\"?", quote(member.key())));
      }
    }
  }
  const Cursor op = entry["op"];
  std::string name = lower_case(op.string());
  if (name.starts_with("torch.")) name.erase(0, 6);

  const OpTable& table = OpTable::get();
  const OpDefinition* definition = table.find(name);
  const bool in_place = definition == nullptr && name.ends_with('_');
  if (in_place) definition = table.find(std::string_view(name).substr(0, name.size() - 1));
  // The nearest spelling would give other results for negative numbers.
  if (name == "mod") op.fail(R"(unknown op "mod"; Python's % is "remainder", and C's is "fmod")");
  if (definition == nullptr) {
    std::vector<std::string> valid;
    for (const std::string_view known : table.names()) {
      valid.push_back(fmt::format("{}{}", known, in_place ? "_" : ""));
    }
    op.fail(
        unknown_name("op", op.string(), std::vector<std::string_view>(valid.begin(), valid.end())));
  }
  const auto out = entry.find("out");
  return {entry, name, definition, in_place, out ? out->items_or_self() : std::vector<Cursor>{}};
}

Value value_of(const std::variant<Value, Tensor>& result) {
  return result.index() == 0 ? std::get<Value>(result) : std::get<Tensor>(result).read();
}

void update_in_place(const Step& step, const Call& call, const Results& results) {
  const std::vector<Parameter>& parameters = call.parameters();
  if (results.items.size() != 1 || !parameters[0].is_operand || parameters[0].is_list) {
    reject("this op has no in-place form");
  }
  Scope& scope = call.scope();
  const Cursor& name = call[parameters[0].name];
  const Tensor& target = scope.tensor(name);
  if (step.definition->is_view) {
    scope.rebind(name, std::get<Tensor>(results.items[0]));
  } else {
    const Value result = value_of(results.items[0]);
    if (!can_cast(result.dtype(), target.dtype())) {
      reject(fmt::format("a result of {} cannot be stored in {}, which is {}",
                         name_of(result.dtype()), quote(name.string()), name_of(target.dtype())));
    }
    target.write(conform(result.to(target.dtype()), target.shape(),
                         "the result must have the shape of the updated tensor"));
  }
  if (step.outs.size() > 1) step.entry["out"].fail("an in-place op has one result");
  for (const Cursor& out : step.outs) {
    if (!out.is_null() && out.string() != name.string()) scope.define_tensor(out, target);
  }
}

void define_results(const Step& step, Scope& scope, const Results& results) {
  const std::size_t count = results.items.size();
  if (step.entry["out"].items_or_self().size() != count) {
    step.entry["out"].fail(fmt::format("{} has {} result{} here, so list as many names", step.name,
                                       count, count == 1 ? "" : "s"));
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (step.outs[i].is_null()) continue;
    const auto* tensor = std::get_if<Tensor>(&results.items[i]);
    scope.define_tensor(step.outs[i], tensor != nullptr
                                          ? *tensor
                                          : scope.memory().allocate(value_of(results.items[i])));
  }
}

bool only_moves_bits(const Node& node) {
  switch (node.kind) {
    case NodeKind::Input:
    case NodeKind::Empty:
    case NodeKind::View:
    case NodeKind::Concat:
      return true;
    case NodeKind::Fill:
      return node.value.bits() == 0;
    case NodeKind::Map:
      return node.op == Op::Bitcast || node.op == Op::Where || node.op == Op::Copy;
    case NodeKind::Scatter:
      return node.op == Op::Copy;
    default:
      return false;
  }
}

// A pair of floats is not one number, though the graph would compute with its byte.
void refuse_arithmetic_on_pairs(const Graph& graph, std::size_t first_node) {
  const auto is_pair = [&](NodeId id) { return graph[id].dtype == DType::Float4E2M1x2; };
  for (auto id = static_cast<NodeId>(first_node); id < std::ssize(graph.nodes); ++id) {
    if (!only_moves_bits(graph[id]) &&
        (is_pair(id) || std::ranges::any_of(graph[id].operands, is_pair))) {
      reject("float4_e2m1fn_x2 can only be moved; view it as uint8 to decode or encode it");
    }
  }
}

// An order in which each op follows those whose results it reads. It is the listed order if that
// will do. In-place ops make any other ambiguous.
std::vector<std::size_t> running_order(const std::vector<Step>& steps,
                                       const std::vector<Call>& calls, const Scope& scope) {
  std::unordered_map<std::string_view, std::size_t> producers;
  bool updates_in_place = false;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    updates_in_place |= steps[i].in_place;
    for (const Cursor& out : steps[i].outs) {
      if (!out.is_null() && !scope.is_tensor(out)) producers.emplace(out.string(), i);
    }
  }
  const auto operands_of = [&](std::size_t i) {
    std::vector<const Cursor*> names;
    for (const Parameter& parameter : calls[i].parameters()) {
      if (!parameter.is_operand) break;
      for (const Cursor& operand : calls[i].list(parameter.name)) {
        if (operand.is_string() && producers.contains(operand.string())) names.push_back(&operand);
      }
    }
    return names;
  };

  enum class State : std::uint8_t { New, Waiting, Done };
  std::vector<State> states(steps.size(), State::New);
  std::vector<std::size_t> order;
  std::vector<std::pair<std::size_t, std::vector<const Cursor*>>> stack;
  const auto visit = [&](std::size_t i) {
    states[i] = State::Waiting;
    stack.emplace_back(i, operands_of(i));
  };
  for (std::size_t first = 0; first < steps.size(); ++first) {
    if (states[first] == State::New) visit(first);
    while (!stack.empty()) {
      auto& [step, unchecked] = stack.back();
      if (unchecked.empty()) {
        states[step] = State::Done;
        order.push_back(step);
        stack.pop_back();
        continue;
      }
      const Cursor& name = *unchecked.back();
      unchecked.pop_back();
      const std::size_t producer = producers.at(name.string());
      if (states[producer] == State::Done) continue;
      const std::string source =
          fmt::format("{} comes from {}", quote(name.string()), steps[producer].entry.path());
      if (states[producer] == State::Waiting)
        name.fail(source + ", which depends on this op: a cycle");
      if (updates_in_place)
        name.fail(source + "; with in-place updates, ops must be listed in order");
      visit(producer);
    }
  }
  return order;
}

}  // namespace

void read_ops(Scope& scope, const Cursor& ops) {
  const std::vector<Cursor> entries = ops.items();
  if (entries.size() > kMostOps) ops.fail(fmt::format("there may be at most {} ops", kMostOps));

  std::unordered_map<const OpDefinition*, Signature> signatures;
  std::vector<Step> steps;
  std::vector<Call> calls;
  for (const Cursor& entry : entries) {
    const OpDefinition* definition = steps.emplace_back(read_step(entry)).definition;
    calls.emplace_back(
        scope, signatures.try_emplace(definition, definition->signature).first->second, entry);
  }

  for (const std::size_t i : running_order(steps, calls, scope)) {
    const Step& step = steps[i];
    const auto lower = [&] {
      const bool named = !step.outs.empty() && step.outs[0].is_string();
      scope.lowering().begin_op({step.entry.path(), step.name, named ? step.outs[0].string() : ""});
      const std::size_t first_node = scope.lowering().graph().nodes.size();
      const Results results = step.definition->lower(calls[i]);
      if (step.in_place) {
        update_in_place(step, calls[i], results);
      } else {
        define_results(step, scope, results);
      }
      refuse_arithmetic_on_pairs(scope.lowering().graph(), first_node);
    };
    step.entry.blame(lower, step.name + ": ");
  }
}

}  // namespace ks::descriptor
