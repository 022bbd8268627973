#include "codegen/descriptor/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>

namespace ks::descriptor {
namespace {

constexpr auto kNowhere = std::string_view::npos;

[[noreturn]] void fail_after(std::string_view text, std::string_view cause) {
  const auto line = 1 + std::count(text.begin(), text.end(), '\n');
  throw std::invalid_argument(fmt::format("descriptor: line {}: {}", line, cause));
}

void append_utf8(std::string& text, std::uint32_t code) {
  constexpr std::array<std::uint32_t, 4> kLeadBits = {0, 0xc0, 0xe0, 0xf0};
  int followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(kLeadBits[followers] | code >> 6 * followers);
  while (followers-- > 0) text += static_cast<char>(0x80 | (code >> 6 * followers & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  const auto next_unit = [&]() -> std::uint32_t {
    if (bytes.size() < 2) fail_after(text, "the UTF-16 text ends inside a character");
    const auto high = static_cast<std::uint8_t>(bytes[big_endian ? 0 : 1]);
    const auto low = static_cast<std::uint8_t>(bytes[big_endian ? 1 : 0]);
    bytes.remove_prefix(2);
    return high << 8 | low;
  };
  while (!bytes.empty()) {
    std::uint32_t code = next_unit();
    if ((code & 0xf800) == 0xd800) {
      const std::uint32_t second = next_unit();
      if (code >= 0xdc00 || (second & 0xfc00) != 0xdc00) fail_after(text, "invalid UTF-16");
      code = 0x10000 + ((code & 0x3ff) << 10 | (second & 0x3ff));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string to_utf8(std::string_view bytes) {
  // JSON starts with an ASCII character, so a zero byte gives UTF-16 away even without a mark.
  if (bytes.size() >= 2) {
    if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return from_utf16(bytes, true);
    if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return from_utf16(bytes, false);
  }
  return std::string(bytes);
}

std::size_t string_length(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

}  // namespace

std::string to_strict_json(std::string_view bytes) {
  const std::string text = to_utf8(bytes);
  std::string_view rest = text;
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);

  std::string strict;
  strict.reserve(rest.size());
  std::size_t comma = kNowhere;  // One that follows a value, with only blanks after it so far.
  char previous = ',';
  while (!rest.empty()) {
    const char first = rest[0];
    std::size_t length = 1;
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      const bool block = rest[1] == '*';
      const std::size_t end = block ? rest.find("*/", 2) : rest.find_first_of("\r\n");
      if (block && end == kNowhere) fail_after(strict, "this comment is never closed");
      length = block ? end + 2 : std::min(end, rest.size());
      for (const char c : rest.substr(0, length)) strict += c == '\n' ? '\n' : ' ';
    } else if (first == ' ' || first == '\n' || first == '\r' || first == '\t') {
      strict += first;
    } else {
      if (first == '\0') fail_after(strict, "a zero byte, so this is not UTF-8 or UTF-16 text");
      if ((first == ']' || first == '}') && comma != kNowhere) strict[comma] = ' ';
      const bool after_value = previous != ',' && previous != '[' && previous != '{';
      comma = first == ',' && after_value ? strict.size() : kNowhere;
      previous = first;

      std::string_view token = rest.substr(0, first == '"' ? string_length(rest) : 1);
      length = token.size();
      using Spelling = std::pair<std::string_view, std::string_view>;
      for (const auto& [python, ours] :
           {Spelling{"NaN", "\"nan\""}, Spelling{"Infinity", "\"inf\""},
            Spelling{"-Infinity", "\"-inf\""}}) {
        if (first != python[0] || !rest.starts_with(python)) continue;
        token = ours;
        length = python.size();
      }
      strict += token;
    }
    rest.remove_prefix(length);
  }
  return strict;
}

std::size_t count_values(std::string_view strict) {
  std::size_t count = 1;
  char previous = ',';
  for (std::size_t at = 0; at < strict.size(); ++at) {
    const char next = strict[at];
    if (next == ' ' || next == '\n' || next == '\r' || next == '\t') continue;
    const bool is_first_item = (previous == '[' || previous == '{') && next != ']' && next != '}';
    if (is_first_item || next == ',') ++count;
    if (next == '"') at += string_length(strict.substr(at)) - 1;
    previous = next;
  }
  return count;
}

}  // namespace ks::descriptor
