#include "codegen/descriptor/size_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "codegen/descriptor/limits.h"
#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_byte(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c & 0x80);
}

// Recursive descent, whose depth the limit on length bounds.
class SizeParser {
 public:
  SizeParser(std::string_view text, const FindDim& find_dim, Lowering& lowering)
      : text_(text), rest_(text), find_dim_(find_dim), lowering_(lowering) {}

  Expr parse() {
    Expr size = sum();
    if (accept("/")) fail("// for division");
    if (!rest_.empty()) fail("an operator");
    return size;
  }

 private:
  Expr sum() {
    Expr total = product();
    while (true) {
      if (accept("+")) {
        total = total + product();
      } else if (accept("-")) {
        total = total - product();
      } else {
        return total;
      }
    }
  }

  Expr product() {
    Expr total = factor();
    while (true) {
      if (accept("*")) {
        total = within_limits(total * factor());
      } else if (accept("//")) {
        total = floor_div(total, divisor());
      } else if (accept("%")) {
        total = mod(total, divisor());
      } else {
        return total;
      }
    }
  }

  Expr divisor() {
    Expr size = factor();
    if (!size.is_constant()) lowering_.require_at_most(1, size, "a divisor must be positive");
    return size;
  }

  Expr factor() {
    if (accept("-")) return -factor();
    if (accept("(")) return close(sum());

    const auto length = std::find_if_not(rest_.begin(), rest_.end(), is_name_byte) - rest_.begin();
    const std::string word(rest_.substr(0, length));
    if (word.empty()) fail("a number or a dim");
    if (is_digit(word[0])) return number();
    rest_.remove_prefix(length);
    if ((word != "min" && word != "max") || !accept("(")) return find_dim_(word);
    Expr extreme = sum();
    while (accept(",")) extreme = word == "min" ? min(extreme, sum()) : max(extreme, sum());
    return close(extreme);
  }

  Expr number() {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{}) fail("a number that fits in 64 bits");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  Expr close(Expr inside) {
    if (!accept(")")) fail("a closing parenthesis");
    return inside;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    reject(fmt::format("in the size {}, expected {} {}", quote(text_), expected,
                       rest_.empty() ? "at the end" : "before " + quote(rest_)));
  }

  std::string_view text_;
  std::string_view rest_;
  const FindDim& find_dim_;
  Lowering& lowering_;
};

}  // namespace

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::all_of(text.begin(), text.end(), is_name_byte);
}

Expr parse_size(std::string_view text, const FindDim& find_dim, Lowering& lowering) {
  if (text.size() > kLongestSize) {
    reject(fmt::format("a size may have at most {} characters", kLongestSize));
  }
  return SizeParser(text, find_dim, lowering).parse();
}

}  // namespace ks::descriptor
