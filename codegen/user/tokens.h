#pragma once

#include <string_view>
#include <vector>

namespace ks {

struct Token {
  std::string_view text;       // Within the source.
  std::string_view directive;  // "include", "if" and so on, or empty outside a directive.
  int line = 1;

  bool is_word() const;
};

// As much of C++'s lexing as it takes to find directives and names. A word, a literal and the
// operand of #include are a token each, and so is every other character outside comments.
std::vector<Token> tokens_of(std::string_view source);

}  // namespace ks
