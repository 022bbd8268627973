#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <variant>

#include "codegen/descriptor/call.h"

namespace ks::descriptor {

// What an op returns. A Value becomes a new contiguous tensor.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(Value value) : items{value} {}
  Results(Tensor tensor) : items{std::move(tensor)} {}
  Results(const std::vector<Value>& values) : items(values.begin(), values.end()) {}
  Results(const std::vector<Tensor>& tensors) : items(tensors.begin(), tensors.end()) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<std::variant<Value, Tensor>> items;
};

struct OpDefinition {
  std::string signature;  // See Signature.
  std::function<Results(const Call&)> lower;
  bool is_view = false;  // Its in-place form changes what a name stands for, and no elements.
};

// Every op that a descriptor can name. Immutable once built, and safe to share between threads.
class OpTable {
 public:
  static const OpTable& get();

  using Lower = Results (*)(const Call&);
  void add(std::string_view signature, Lower lower);
  void add_view(std::string_view signature, Lower lower);
  void add(OpDefinition definition);

  const OpDefinition* find(std::string_view name) const;
  const std::deque<OpDefinition>& definitions() const { return definitions_; }
  std::vector<std::string_view> names() const;

 private:
  OpTable();

  std::deque<OpDefinition> definitions_;
  std::unordered_map<std::string_view, const OpDefinition*> by_name_;
};

}  // namespace ks::descriptor
