#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "codegen/descriptor/lowering.h"

namespace ks::descriptor {

// Letters of any alphabet, digits and _, with no digit first.
bool is_identifier(std::string_view text);

// Reads integers and dims joined by + - * // %, parentheses, min and max, as Python does.
// A divisor that varies is required to be positive. Throws std::invalid_argument.
using FindDim = std::function<Expr(const std::string& name)>;
Expr parse_size(std::string_view text, const FindDim& find_dim, Lowering& lowering);

// The same with comparisons, `and`, `or` and `not`, which give 1 or 0, for a user's kernel. A
// divisor that varies counts as 1 where it is less.
Expr parse_formula(std::string_view text, const FindDim& find_name);

}  // namespace ks::descriptor
