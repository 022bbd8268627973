#include "codegen/descriptor/spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

namespace ks::descriptor {
namespace {

constexpr std::size_t kLongestQuote = 80;
constexpr std::size_t kMostNamesListed = 8;
constexpr std::size_t kMostNamesCompared = 10'000;

// The insertions, deletions, changes and swaps of neighbours that turn one word into the other.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::array<std::vector<std::size_t>, 3> rows;
  rows.fill(std::vector<std::size_t>(b.size() + 1));
  auto& [older, above, row] = rows;
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    std::rotate(rows.begin(), rows.begin() + 1, rows.end());
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] != b[j - 1])});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

bool continues_a_character(char byte) { return (byte & 0xc0) == 0x80; }

}  // namespace

std::string quote(std::string_view text) {
  std::string result = "\"";
  for (const char byte : text) {
    if (result.size() > kLongestQuote && !continues_a_character(byte)) return result + "...\"";
    if (static_cast<unsigned char>(byte) < ' ' || byte == '\x7f') {
      result += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      if (byte == '"' || byte == '\\') result += '\\';
      result += byte;
    }
  }
  return result + '"';
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::string unknown_name(std::string_view kind, std::string_view name,
                         std::span<const std::string_view> valid) {
  std::string message = fmt::format("unknown {} {}", kind, quote(name));
  if (valid.empty()) return message;

  const std::string wanted = lower_case(name.substr(0, kLongestQuote));
  std::pair<std::size_t, std::string_view> nearest{SIZE_MAX, ""};
  for (const std::string_view candidate : valid.first(std::min(valid.size(), kMostNamesCompared))) {
    const std::string lowered = lower_case(candidate.substr(0, kLongestQuote));
    nearest = std::min(nearest, {edit_distance(wanted, lowered), candidate});
  }
  if (nearest.first <= 1 + wanted.size() / 3 || valid.size() > kMostNamesListed) {
    return fmt::format("{}; did you mean {}?", message, quote(nearest.second));
  }
  for (std::size_t i = 0; i < valid.size(); ++i) {
    message += (i == 0 ? "; expected " : i + 1 < valid.size() ? ", " : " or ") + quote(valid[i]);
  }
  return message;
}

}  // namespace ks::descriptor
