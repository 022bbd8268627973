#include "runtime/store/columns.h"

#include <algorithm>
#include <charconv>
#include <ctime>

namespace ks {
namespace {

// Removes and returns what comes before the next `separator`.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::int64_t parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw std::runtime_error("a row is damaged; `kernsmith db prune` removes it");
  }
  return value;
}

}  // namespace

TuningKey read_key(sql::Statement& row) {
  return {.kernel = row.text(),
          .bucket = row.text(),
          .device = row.text(),
          .threads = static_cast<int>(row.integer())};
}

std::string join_integers(std::span<const std::int64_t> values) {
  std::string text;
  for (const std::int64_t value : values) text += (text.empty() ? "" : ",") + std::to_string(value);
  return text;
}

std::vector<std::int64_t> parse_integers(std::string_view text) {
  std::vector<std::int64_t> values;
  while (!text.empty()) values.push_back(parse_integer(take_until(text, ',')));
  return values;
}

std::string stored_config(const Config& config) {
  std::string text;
  for (const auto& [name, value] : config)
    text += (text.empty() ? "" : " ") + name + "=" + std::to_string(value);
  return text;
}

Config parse_config(std::string_view text) {
  Config config;
  while (!text.empty()) {
    const std::string_view name = take_until(text, '=');
    config.emplace(name, parse_integer(take_until(text, ' ')));
  }
  return config;
}

std::int64_t unix_time() { return std::time(nullptr); }

}  // namespace ks
