#pragma once

#include <string_view>

#include "sim/base/error.h"

namespace ks::sim::ptx {

// Splits PTX into words, numbers, strings and single punctuation marks. A word keeps its inner
// dots ("ld.global.f32", "%tid.x"), but a directive ends at the next dot.
class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) { take(); }

  // The next token; empty at the end of the source.
  std::string_view peek() const { return token_; }
  int line() const { return line_; }
  bool at_number() const;
  bool at_name() const;

  std::string_view take();
  std::string_view take_name();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void skip_line();
  void skip_past(std::string_view token);

  [[noreturn]] void reject(Message cause) const;

 private:
  void skip_blanks();
  size_t token_length() const;

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

}  // namespace ks::sim::ptx
