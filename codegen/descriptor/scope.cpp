#include "codegen/descriptor/scope.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/descriptor/size_parser.h"
#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

template <class... Maps>
std::vector<std::string_view> names_in(const Maps&... maps) {
  std::vector<std::string_view> names;
  const auto collect = [&](const auto& map) {
    for (const auto& entry : map) names.emplace_back(entry.first);
  };
  (collect(maps), ...);
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace

void Scope::Inner::exchange() {
  scope_.dims_.swap(outer_.dims);
  scope_.tensors_.swap(outer_.tensors);
  scope_.is_within_call_ = !scope_.is_within_call_;
}

void Scope::check_new_name(const Cursor& place, const std::string& name) const {
  if (name.empty()) place.fail("a name cannot be empty");
  if (name == "inf" || name == "-inf" || name == "nan") {
    place.fail(fmt::format("{} is a number, and cannot be a name", quote(name)));
  }
  if (std::any_of(name.begin(), name.end(), [](unsigned char c) { return c < ' '; })) {
    place.fail("a name cannot hold control characters");
  }
  if (dims_.contains(name)) place.fail(fmt::format("{} already names a dim", quote(name)));
  if (tensors_.contains(name)) place.fail(fmt::format("{} already names a tensor", quote(name)));
}

void Scope::define_dim(const Cursor& place, Dim dim) {
  check_new_name(place, dim.name);
  if (!is_identifier(dim.name)) {
    place.fail("a dim's name is made of letters, digits and _, and does not start with a digit");
  }
  Expr& size = dims_[dim.name];
  size = lowering_.add_dim(std::move(dim));
}

void Scope::define_tensor(const Cursor& name, Tensor tensor) {
  check_new_name(name, name.string());
  tensors_.emplace(name.string(), std::move(tensor));
}

bool Scope::is_tensor(const Cursor& name) const {
  return name.is_string() && tensors_.contains(name.string());
}

const Tensor& Scope::tensor(const Cursor& name) const {
  if (!name.is_string() || dims_.contains(name.string())) name.fail_type("a tensor's name");
  const auto found = tensors_.find(name.string());
  if (found == tensors_.end()) name.fail(unknown_name("tensor", name.string(), names_in(tensors_)));
  return found->second;
}

Value Scope::value(const Cursor& operand) {
  if (is_tensor(operand)) return tensor(operand).read();
  if (operand.is_scalar() || operand.is_named_float()) {
    return Value::number(lowering_, operand.scalar());
  }
  if (!operand.is_string()) operand.fail_type("a tensor's name or a number");
  const std::string& text = operand.string();
  if (!dims_.contains(text) && text.find_first_of("+-*/%(") == std::string::npos &&
      text.find_first_not_of("0123456789") != std::string::npos) {
    operand.fail(unknown_name("tensor", text, names_in(tensors_, dims_)));
  }
  return Value::number(lowering_, size(operand));
}

Expr Scope::size(const Cursor& expression) {
  if (!expression.is_string()) return expression.integer();
  const auto find_dim = [&](const std::string& name) {
    if (const auto found = dims_.find(name); found != dims_.end()) return found->second;
    if (tensors_.contains(name)) reject(fmt::format("{} is a tensor, not a dim", quote(name)));
    reject(unknown_name("dim", name, names_in(dims_)));
  };
  return expression.blame([&] { return parse_size(expression.string(), find_dim, lowering_); });
}

std::vector<Expr> Scope::sizes(const Cursor& list) {
  std::vector<Expr> result;
  for (const Cursor& item : list.items_or_self()) result.push_back(size(item));
  return result;
}

std::vector<Expr> Scope::axis_sizes(const Cursor& list) {
  list.blame([&] { require_rank(list.items_or_self().size()); });
  return sizes(list);
}

}  // namespace ks::descriptor
