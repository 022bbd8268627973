#include "codegen/descriptor/size_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "codegen/descriptor/limits.h"
#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

constexpr auto kComparisons = std::to_array<std::string_view>({"<=", ">=", "==", "!=", "<", ">"});

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_byte(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c & 0x80);
}

// Conditions are arithmetic too, so that guards and bundles need no other kind of expression.
Expr is_at_most(const Expr& a, const Expr& b) { return min(max(b - a + 1, 0), 1); }
Expr is_equal(const Expr& a, const Expr& b) { return min(is_at_most(a, b), is_at_most(b, a)); }
Expr truth_of(const Expr& a) { return min(max(a, -a), 1); }

// Recursive descent, whose depth the limit on length bounds. With no lowering, it reads a formula.
class SizeParser {
 public:
  SizeParser(std::string_view text, const FindDim& find_dim, Lowering* lowering)
      : text_(text), rest_(text), find_dim_(find_dim), lowering_(lowering) {
    if (text.size() > kLongestSize)
      reject(fmt::format("a size may have at most {} characters", kLongestSize));
  }

  Expr parse() {
    Expr size = expression();
    if (!lowering_ && (accept("&&") || accept("||"))) fail("`and` or `or`");
    if (accept("/")) fail("// for division");
    if (!rest_.empty()) fail("an operator");
    return size;
  }

 private:
  Expr expression() { return lowering_ ? sum() : disjunction(); }

  Expr disjunction() {
    Expr any = conjunction();
    while (accept_word("or")) {
      any = truth_of(any);
      any = max(any, truth_of(unless(any == 1, &SizeParser::conjunction)));
    }
    return any;
  }

  Expr conjunction() {
    Expr all = negation();
    while (accept_word("and")) {
      all = truth_of(all);
      all = min(all, truth_of(unless(all == 0, &SizeParser::negation)));
    }
    return all;
  }

  // An operand that Python would skip is still read, but may divide by zero.
  Expr unless(bool is_decided, Expr (SizeParser::*operand)()) {
    skipped_ += is_decided;
    Expr value = (this->*operand)();
    skipped_ -= is_decided;
    return value;
  }

  Expr negation() { return accept_word("not") ? 1 - truth_of(negation()) : comparison(); }

  // `a < b <= c` is a chain, as in Python.
  Expr comparison() {
    Expr left = sum();
    std::optional<Expr> holds;
    while (true) {
      const auto sign = std::ranges::find_if(kComparisons, [&](auto each) { return accept(each); });
      if (sign == kComparisons.end()) return holds.value_or(left);
      const Expr right = sum();
      const Expr link = *sign == "<="   ? is_at_most(left, right)
                        : *sign == ">=" ? is_at_most(right, left)
                        : *sign == "==" ? is_equal(left, right)
                        : *sign == "!=" ? 1 - is_equal(left, right)
                        : *sign == "<"  ? is_at_most(left + 1, right)
                                        : is_at_most(right + 1, left);
      holds = within_limits(min(holds.value_or(1), link));
      left = right;
    }
  }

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
    if (lowering_ && !size.is_constant())
      lowering_->require_at_most(1, size, "a divisor must be positive");
    return skipped_ > 0 ? 1 : size;
  }

  Expr factor() {
    if (accept("-")) return -factor();
    if (accept("(")) return close(expression());

    const auto length = std::find_if_not(rest_.begin(), rest_.end(), is_name_byte) - rest_.begin();
    const std::string word(rest_.substr(0, length));
    if (word.empty()) fail(lowering_ ? "a number or a dim" : "a number or a name");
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

  bool accept_word(std::string_view word) {
    const std::string_view before = rest_;
    if (accept(word) && (rest_.empty() || !is_name_byte(rest_[0]))) return true;
    rest_ = before;
    return false;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    reject(fmt::format("in the {} {}, expected {} {}", lowering_ ? "size" : "expression",
                       quote(text_), expected,
                       rest_.empty() ? "at the end" : "before " + quote(rest_)));
  }

  std::string_view text_;
  std::string_view rest_;
  const FindDim& find_dim_;
  Lowering* lowering_;
  int skipped_ = 0;
};

}  // namespace

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::all_of(text.begin(), text.end(), is_name_byte);
}

Expr parse_size(std::string_view text, const FindDim& find_dim, Lowering& lowering) {
  return SizeParser(text, find_dim, &lowering).parse();
}

Expr parse_formula(std::string_view text, const FindDim& find_name) {
  const WorkLimit limit(kMostWorkAtOnce);
  return SizeParser(text, find_name, nullptr).parse();
}

}  // namespace ks::descriptor
