#include "draft.h"

#include <fmt/core.h>

#include <numeric>
#include <stdexcept>

#include "codegen/descriptor/descriptor.h"
#include "support/script.h"

namespace ks::test {
namespace {

constexpr std::int64_t kMostInputElements = 1 << 15;
constexpr std::int64_t kMostElements = 1 << 17;
constexpr int kMostAxes = 5;

}  // namespace

std::string descriptor_of(const Script& script) {
  std::string text;
  for (const std::string& line : script) text += line + "\n";
  return from_script(text);
}

std::vector<int> Dice::permutation(int size) {
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int k = 1; k < size; ++k) std::swap(order[k], order[between(0, k)]);
  return order;
}

Draft::Draft(Dice& dice) : dice_(&dice) {
  for (int id = 0, count = dice.pick({0, 0, 1, 1, 2}); id < count; ++id) {
    const int opt = dice.pick({2, 3, 8, 13, 32, 64, 100});
    const Range bounds{dice.pick({0, 1, 1, 2}), dice.pick({opt, kGrowth * opt, 1 << 16})};
    dim_names_.emplace_back(id == 0 ? "n" : "m");
    dims_.push_back(Expr::dim(id, bounds));
    greatest_.push_back(kGrowth * opt);
    script_.push_back(fmt::format("{} = dim(min={}, opt={}, max={})", dim_names_[id], bounds.min,
                                  opt, bounds.max));
  }
}

Graph Draft::parse(const std::string& outputs) const {
  Script script = script_;
  script.push_back("output(" + outputs + ")");
  Graph graph = parse_descriptor(descriptor_of(script));
  for (const Node& node : graph.nodes) {
    if (element_count(node.shape).evaluate(greatest_) > kMostElements) {
      throw std::invalid_argument("too large for a quick test");
    }
  }
  for (const Requirement& requirement : graph.requirements) {
    if (requirement.must_be_zero.evaluate(graph.opt_dims()) != 0) {
      throw std::invalid_argument(requirement.message);
    }
  }
  return graph;
}

void Draft::check() const { parse(tensors_.back().name); }

Named Draft::define(const std::string& call, int results) {
  const std::string stem = fmt::format("t{}", script_.size());
  const std::string names = results == 1 ? stem : stem + ", " + stem + "b";
  script_.push_back(names + " = " + call);
  const Graph graph = parse(names);
  Named result;
  for (const Output& output : graph.outputs) {
    if (!result.name.empty()) offer(result);
    result = {output.name, graph[output.node].dtype, graph[output.node].shape};
  }
  if (result.rank() > kMostAxes) throw std::invalid_argument("too many axes");
  return result;
}

Strides Draft::strides(const Shape& shape, bool may_overlap) {
  Strides result(shape.size());
  Expr next = dice_->pick({1, 1, 1, 2});
  for (const int axis : dice_->permutation(static_cast<int>(shape.size()))) {
    if (may_overlap && dice_->one_in(6)) {
      result[axis] = dice_->between(0, 1);
      continue;
    }
    result[axis] = next;
    next = next * (shape[axis] + dice_->pick({0, 0, 0, 1, 8}));
  }
  return result;
}

Named Draft::input(DType dtype, const Shape& shape) {
  const std::string layout = dice_->one_in(3) ? ", strides=" + text(strides(shape, true)) : "";
  return define(fmt::format("input(dtype={}, shape={}{})", name_of(dtype), text(shape), layout));
}

void Draft::output(const Named& tensor) {
  const std::string layout =
      dice_->one_in(4) ? ", strides=" + text(strides(tensor.shape, false)) : "";
  script_.push_back("output(" + tensor.name + layout + ")");
}

Named Draft::tensor() { return dice_->one_in(3) ? dice_->pick(tensors_) : tensors_.back(); }

DType Draft::dtype() {
  using enum DType;
  if (dice_->one_in(4)) return kDTypes[dice_->between(0, kDTypes.size() - 1)].dtype;
  return dice_->pick({Float32, Float32, Float32, Float16, BFloat16, UInt8, UInt8, Int32, Int64});
}

Expr Draft::size() {
  if (!dims_.empty() && dice_->one_in(3)) {
    const Expr dim = dice_->pick(dims_);
    return dice_->pick({dim, dim, dim, 4 * dim, dim + 1});
  }
  if (dice_->one_in(60)) return 0;
  if (dice_->one_in(6)) return dice_->pick({100, 128, 257, 768, 1024, 4099, 20000});
  return dice_->pick({1, 2, 3, 4, 5, 6, 7, 8, 8, 12, 16, 17, 24, 32, 33, 64});
}

Shape Draft::shape() {
  while (true) {
    Shape result(dice_->pick({0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4}));
    for (Expr& each : result) each = size();
    if (element_count(result).evaluate(greatest_) <= kMostInputElements) return result;
  }
}

std::string Draft::text(const Expr& size) const {
  const std::string plain = size.to_string(dim_names_);
  return size.is_constant() ? plain : "'" + plain + "'";
}

std::string Draft::text(const Shape& shape) const {
  std::string items;
  for (const Expr& size : shape) items += (items.empty() ? "" : ", ") + text(size);
  return "[" + items + "]";
}

}  // namespace ks::test
