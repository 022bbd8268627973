#include "sim/ptx/lexer.h"

#include <algorithm>

namespace ks::sim::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool starts_name(char c) { return is_letter(c) || c == '_' || c == '$' || c == '%'; }
bool continues_name(char c) { return starts_name(c) || is_digit(c); }

}  // namespace

bool Lexer::at_number() const { return !token_.empty() && is_digit(token_[0]); }
bool Lexer::at_name() const { return !token_.empty() && starts_name(token_[0]); }

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = rest_.find("*/", 2);
      if (length == std::string_view::npos) reject({"a comment is never closed"});
      length += 2;
    } else if (static_cast<unsigned char>(rest_[0]) > ' ') {
      return;
    }
    line_ += static_cast<int>(std::count(rest_.begin(), rest_.begin() + length, '\n'));
    rest_.remove_prefix(length);
  }
}

size_t Lexer::token_length() const {
  if (rest_.empty()) return 0;
  const char first = rest_[0];
  if (first == '"') {
    const size_t close = rest_.find('"', 1);
    if (close == std::string_view::npos) reject({"a string is never closed"});
    return close + 1;
  }
  if (first != '.' && !continues_name(first)) return 1;
  size_t end = 1;
  while (end < rest_.size()) {
    const char c = rest_[end];
    const bool exponent_sign = (c == '-' || c == '+') && is_digit(first) &&
                               (rest_[end - 1] == 'e' || rest_[end - 1] == 'E') &&
                               rest_.find_first_not_of("0123456789.") == end - 1;
    if (continues_name(c) || (c == '.' && first != '.') || exponent_sign) {
      ++end;
    } else if (rest_.substr(end).starts_with("::")) {
      end += 2;
    } else {
      break;
    }
  }
  return end;
}

std::string_view Lexer::take() {
  const std::string_view taken = token_;
  skip_blanks();
  token_ = rest_.substr(0, token_length());
  rest_.remove_prefix(token_.size());
  return taken;
}

std::string_view Lexer::take_name() {
  if (!at_name()) reject({"expected a name, found '", token_, "'"});
  return take();
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  take();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) reject({"expected '", token, "', found '", token_, "'"});
}

void Lexer::skip_line() {
  rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  take();
}

void Lexer::skip_past(std::string_view token) {
  while (!token_.empty() && token_ != token) take();
  expect(token);
}

void Lexer::reject(Message cause) const {
  fail(Status::InvalidPtx, {"PTX line ", line_, ": ", join(cause)});
}

}  // namespace ks::sim::ptx
