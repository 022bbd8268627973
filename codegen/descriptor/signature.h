#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "codegen/descriptor/json.h"

namespace ks::descriptor {

struct Parameter {
  std::string_view name;
  bool is_operand = false;  // It may be given in "in", as well as by name.
  bool is_list = false;     // It takes the entries of "in" that the other operands leave.
  std::optional<Json> fallback;
};

// An op's names and parameters, from text such as "cat|concat(*tensors; dim=0)". Attributes follow
// the semicolon, and defaults are JSON. It points into the text, which must outlive it.
struct Signature {
  explicit Signature(std::string_view text);
  static std::vector<std::string_view> names_in(std::string_view text);

  std::string_view name;  // The first, for messages.
  std::vector<Parameter> parameters;
};

// The argument for each parameter, from an entry of "ops". Only a list has other than one cursor.
using Arguments = std::vector<std::vector<Cursor>>;
Arguments bind_arguments(const Signature& signature, const Cursor& op);

}  // namespace ks::descriptor
