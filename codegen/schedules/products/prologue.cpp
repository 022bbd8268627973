#include "codegen/schedules/products/prologue.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/fusion/loop_order.h"
#include "codegen/ir/cone.h"
#include "codegen/render/functor_writer.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

constexpr int kTermsOfAThread = 8;

// The axes before K along which the left factor moves.
std::vector<int> row_axes(const Kernel& kernel) {
  const std::vector<bool> used = axes_used(kernel, kernel.product.value().left);
  std::vector<int> axes;
  for (int axis = 0; axis + 1 < std::ssize(used); ++axis) {
    if (used[axis]) axes.push_back(axis);
  }
  return axes;
}

Expr position_along(const Kernel& kernel, const std::vector<int>& axes) {
  return flatten(sizes_along(axes_of(kernel.shape), axes), kernel.extents(axes));
}

// A reduction, and the last value that follows from it alone before the elements of a row use it.
struct Statistic {
  ValueId total;
  ValueId result;
};

std::vector<Statistic> statistics_of(const Kernel& kernel) {
  const ValueDag& values = kernel.values;
  const std::vector<bool> needed = cone_of(kernel, kernel.product.value().left);
  const auto only_user = [&](ValueId id) {
    std::vector<ValueId> users;
    for (ValueId user = id + 1; user < values.size(); ++user) {
      if (needed[user] && std::ranges::count(values[user].operands, id) != 0) users.push_back(user);
    }
    const auto is_settled = [&](ValueId each) {
      return each == id || values[each].kind == ValueKind::Constant;
    };
    return users.size() == 1 && std::ranges::all_of(values[users[0]].operands, is_settled) &&
                   values[users[0]].kind == ValueKind::Map
               ? users[0]
               : kNoValue;
  };
  std::vector<Statistic> statistics;
  for (ValueId id = 0; id < values.size(); ++id) {
    if (!needed[id] || values[id].kind != ValueKind::Reduce) continue;
    ValueId result = id;
    while (only_user(result) != kNoValue) result = only_user(result);
    statistics.push_back({id, result});
  }
  return statistics;
}

}  // namespace

bool has_prologue(const Kernel& kernel) {
  const std::vector<bool> needed = cone_of(kernel, kernel.product.value().left);
  for (ValueId id = 0; id < kernel.values.size(); ++id) {
    if (needed[id] && kernel.values[id].kind == ValueKind::Reduce) return true;
  }
  return false;
}

bool reduce_in_each_block(KernelWriter& writer, std::vector<Kernel>& members,
                          Temporaries& temporaries, Code& body) {
  const Problem& whole = writer.problem();
  Kernel& first = members[0];
  const std::vector<int> axes = row_axes(first);
  const Expr rows = element_count(first.extents(axes));
  std::vector<std::vector<Statistic>> statistics;
  for (const Kernel& member : members) statistics.push_back(statistics_of(member));
  if (!whole.target.is_cuda() || statistics[0].back().result == first.product.value().left.value ||
      !writer.guards().at_most(rows, kMostVectors)) {
    return false;
  }

  const Problem problem{first, whole.target, whole.sizes};
  const auto layout = [&](int width) {
    return lay_out(first, width, axes, {}, {static_cast<int>(first.shape.size()) - 1});
  };
  for (std::size_t i = 0; i < statistics[0].size(); ++i) {
    const auto [total, result] = statistics[0][i];
    const int buffer = temporaries.in_shared_memory(first.values[result].dtype, kMostVectors);
    first.buffers = temporaries.buffers();
    writer.turn_to(problem);
    Code block;
    ProductWriter functors(writer, first.values, block);
    functors.packets("terms", first.values[total].operands[0], layout(kTermsOfAThread));
    functors.function("finish", result, {{total, "total"}}, layout(1), "const auto& total");
    block.line(fmt::format("reduce_rows<{}, {}, {}>(tasks, {}, {}, terms, finish, b{});",
                           combiner_name(first.values[total].op), kTermsOfAThread,
                           layout(kTermsOfAThread).has_tail(), writer.print(rows),
                           writer.print(first.shape.back()), buffer));
    body.block("{", block, "}");
    for (std::size_t m = 0; m < members.size(); ++m) {
      members[m].values.replace_with_load(statistics[m][i].result, buffer,
                                          position_along(members[m], axes));
    }
  }
  writer.turn_to(whole);
  return true;
}

Kernel compute_left_first(const DimValues& sizes, std::vector<Kernel>& members,
                          Temporaries& temporaries) {
  const Kernel& first = members[0];
  const Factor& left = first.product.value().left;
  std::vector<int> axes = row_axes(first);
  axes.push_back(static_cast<int>(first.shape.size()) - 1);
  const Expr offset = position_along(first, axes);
  const int buffer =
      temporaries.in_scratch(first.values[left.value].dtype, element_count(first.extents(axes)));

  Kernel prologue{.shape = Shape(first.shape.size(), 1),
                  .buffers = temporaries.buffers(),
                  .values = first.values,
                  .stores = {{buffer, offset, left.value}}};
  for (const int axis : axes) prologue.shape[axis] = first.shape[axis];
  prologue.checks.assign(first.checks.size(), {prologue.values.integer(DType::Bool, 0)});
  for (const int check : left.checks) prologue.checks[check] = first.checks[check];
  choose_loop_order(prologue, {axes.back()}, sizes);

  for (Kernel& member : members) {
    Factor& own = member.product.value().left;
    member.values.replace_with_load(own.value, buffer, offset);
    for (const int check : std::exchange(own.checks, {}))
      member.checks[check] = {member.values.integer(DType::Bool, 0)};
  }
  return prologue;
}

}  // namespace ks
