#include "codegen/descriptor/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "codegen/descriptor/dtype_names.h"
#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {

int read_axis(const Cursor& axis, int rank) {
  const int count = std::max(rank, 1);
  const std::int64_t given = axis.integer();
  if (given < -count || given >= count) {
    axis.fail(
        fmt::format("dimension {} is out of range; expected {} to {}", given, -count, count - 1));
  }
  return static_cast<int>(given < 0 ? given + count : given);
}

std::size_t Call::result_names() const {
  const auto out = op_.find("out");
  return out ? out->items_or_self().size() : 0;
}

const std::vector<Cursor>& Call::list(std::string_view name) const {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (parameters()[i].name == name) return arguments_[i];
  }
  throw std::logic_error(fmt::format("{} has no parameter {}", signature_.name, name));
}

const Tensor& Call::tensor(std::string_view name) const { return scope_.tensor((*this)[name]); }

Value Call::number(std::string_view name, DType dtype) const {
  number(name);
  return stored_as(name, dtype);
}

Value Call::number(std::string_view name) const {
  const Value x = value(name);
  if (x.rank() != 0) (*this)[name].fail_type("a number or a 0-dim tensor");
  return x;
}

Value Call::stored_as(std::string_view name, DType dtype) const {
  const Value x = value(name);
  if (x.is_number() && x.constant() && is_integer(dtype)) {
    // PyTorch lets -1 stand for all ones in an unsigned type.
    const double limit = std::ldexp(1.0, info(dtype).precision);
    const double given = x.constant()->real();
    const bool is_word = size_of(dtype) == 8 && is_integer(x.dtype());
    if (!is_word && (std::isnan(given) || given < -limit || given >= limit)) {
      (*this)[name].fail_type(fmt::format("a number that fits in {}", name_of(dtype)));
    }
  }
  return x.to(dtype);
}

Shape Call::shape(std::string_view name) const {
  Shape shape = axis_sizes(name);
  (*this)[name].blame([&] { lowering().require_valid(shape); });
  return shape;
}

std::int64_t Call::integer(std::string_view name, std::int64_t least, std::int64_t most) const {
  const std::int64_t given = (*this)[name].integer();
  if (given < least || given > most) {
    (*this)[name].fail_type(fmt::format("an integer from {} to {}", least, most));
  }
  return given;
}

DType Call::dtype(DType fallback) const {
  return has("dtype") ? read_dtype((*this)["dtype"]) : fallback;
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> options) const {
  const Cursor& given = (*this)[name];
  const auto* found = std::find(options.begin(), options.end(), lower_case(given.string()));
  if (found == options.end()) given.fail(unknown_name(name, given.string(), options));
  return *found;
}

int Call::axis(std::string_view name, int rank) const { return read_axis((*this)[name], rank); }

std::vector<int> Call::axes(std::string_view name, int rank) const {
  std::vector<int> result;
  for (const Cursor& item : (*this)[name].items_or_self()) {
    const int axis = read_axis(item, rank);
    if (std::find(result.begin(), result.end(), axis) != result.end()) {
      item.fail(fmt::format("dimension {} is listed twice", axis));
    }
    result.push_back(axis);
  }
  if (rank == 0) result.clear();
  return result;
}

AxisOrder Call::operand_order(int rank) const {
  std::vector<Layout> layouts;
  for (std::size_t i = 0; i < arguments_.size() && parameters()[i].is_operand; ++i) {
    for (const Cursor& operand : arguments_[i]) {
      if (scope_.is_tensor(operand)) layouts.push_back(scope_.tensor(operand).layout());
    }
  }
  return common_order(rank, layouts, lowering().typical_dims());
}

Tensor Call::like_operands(Value value) const {
  return allocate(value, operand_order(value.rank()));
}

Tensor Call::like_input(Value value) const {
  return allocate(value,
                  common_order(value.rank(), {&tensor().layout(), 1}, lowering().typical_dims()));
}

Tensor Call::allocate(Value value, const AxisOrder& order) const {
  return scope_.memory().allocate(value, Layout::dense(value.shape(), order));
}

}  // namespace ks::descriptor
