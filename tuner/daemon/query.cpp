#include "tuner/daemon/query.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <stdexcept>

namespace ks {
namespace {

std::string escaped(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    const bool is_plain = c < 128 && (std::isalnum(c) || c == '.' || c == '_' || c == '-');
    result += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return result;
}

std::string unescaped(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char c = text[i] == '+' ? ' ' : text[i];
    if (c == '%') {
      const char* const digits = text.data() + i + 1;
      i += 2;
      if (i >= text.size() || std::from_chars(digits, digits + 2, c, 16).ptr != digits + 2) {
        throw std::invalid_argument("in the query, '%' must be followed by two hexadecimal digits");
      }
    }
    result += static_cast<char>(c);
  }
  return result;
}

}  // namespace

std::string encode_query(const Query& query) {
  std::string text;
  for (const auto& [name, value] : query) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", escaped(name), escaped(value));
  }
  return text;
}

Query decode_query(std::string_view text) {
  Query query;
  while (!text.empty()) {
    const std::string_view field = text.substr(0, text.find('&'));
    text.remove_prefix(std::min(field.size() + 1, text.size()));
    const std::size_t equals = std::min(field.find('='), field.size());
    std::string name = unescaped(field.substr(0, equals));
    if (std::ranges::find(query, name, &Query::value_type::first) != query.end()) {
      throw std::invalid_argument(fmt::format("the query gives '{}' twice", name));
    }
    query.emplace_back(std::move(name),
                       unescaped(field.substr(std::min(equals + 1, field.size()))));
  }
  return query;
}

}  // namespace ks
