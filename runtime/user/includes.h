#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ks {

// The operand of an #include or a __has_include.
struct Include {
  std::string_view operand;  // Within the source, with its quotes or brackets.
  int line = 1;
  bool is_test = false;

  std::string name() const { return std::string(operand.substr(1, operand.size() - 2)); }
  // Where a compiler would look for it, in order.
  std::vector<std::string> paths(const std::string& includer,
                                 std::span<const std::string> folders) const;
};

// Whatever conditions they are under, so that they cover every config and architecture.
std::vector<Include> includes_in(std::string_view source);

bool names_source(std::string_view path);  // By its ending, such as ".cu".

// With no "." or needless "..", so that a file has one name.
std::string normal_path(const std::string& path);

}  // namespace ks
