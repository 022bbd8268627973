#include "codegen/user/tokens.h"

#include <algorithm>
#include <string>

namespace ks {
namespace {

bool is_word_byte(char c) {
  return (c >= '0' && c <= '9') || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         (c & 0x80);
}

// These give the length of what `text` starts with.
std::size_t length_through(std::string_view text, std::string_view end, std::size_t from) {
  const std::size_t found = text.find(end, from);
  return found == text.npos ? text.size() : found + end.size();
}

// One that is not closed, as in the text of an #error, ends with its line.
std::size_t quoted_length(std::string_view text, char close) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != close && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return std::min(at < text.size() && text[at] == close ? at + 1 : at, text.size());
}

std::size_t word_length(std::string_view text) {
  const bool is_number = text[0] >= '0' && text[0] <= '9';
  const auto belongs = [&](char c) { return is_word_byte(c) || (is_number && c == '\''); };
  const std::size_t length = std::ranges::find_if_not(text, belongs) - text.begin();
  if (!text.starts_with("R\"")) return length;
  const std::string_view delimiter = text.substr(2, text.find('(') - 2);
  return length_through(text, ")" + std::string(delimiter) + "\"", 2);
}

std::size_t blank_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return length_through(text, "*/", 2);
  if (text.starts_with("\\\n")) return 2;
  return static_cast<unsigned char>(text[0]) <= ' ' ? 1 : 0;
}

bool expects_header(const std::vector<Token>& tokens, std::string_view directive) {
  if (directive.empty()) return false;
  if (directive == "include") return tokens.back().text == "include";
  return tokens.back().text == "(" && tokens.end()[-2].text == "__has_include";
}

}  // namespace

bool Token::is_word() const { return is_word_byte(text[0]); }

std::vector<Token> tokens_of(std::string_view source) {
  std::vector<Token> tokens;
  std::string_view directive;
  bool starts_line = true;
  for (int line = 1; !source.empty();) {
    std::size_t length = blank_length(source);
    if (source[0] == '\n') {
      directive = {};
      starts_line = true;
    } else if (length == 0) {
      const char first = source[0];
      length = is_word_byte(first)                                 ? word_length(source)
               : first == '"' || first == '\''                     ? quoted_length(source, first)
               : first == '<' && expects_header(tokens, directive) ? quoted_length(source, '>')
                                                                   : 1;
      const std::string_view text = source.substr(0, length);
      if (directive == "#" || (starts_line && first == '#')) directive = text;
      tokens.push_back({text, directive, line});
      starts_line = false;
    }
    line += static_cast<int>(std::ranges::count(source.substr(0, length), '\n'));
    source.remove_prefix(length);
  }
  return tokens;
}

}  // namespace ks
