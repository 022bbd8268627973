#include "runtime/user/includes.h"

#include <filesystem>

#include "codegen/user/tokens.h"

namespace ks {

std::vector<std::string> Include::paths(const std::string& includer,
                                        std::span<const std::string> folders) const {
  using Path = std::filesystem::path;
  std::vector<std::string> places;
  if (operand[0] == '"') places.push_back(normal_path(Path(includer).parent_path() / name()));
  for (const std::string& folder : folders) places.push_back(normal_path(Path(folder) / name()));
  return places;
}

std::vector<Include> includes_in(std::string_view source) {
  const std::vector<Token> tokens = tokens_of(source);
  std::vector<Include> includes;
  for (std::size_t i = 2; i < tokens.size(); ++i) {
    const auto& [text, directive, line] = tokens[i];
    const bool is_header = text.size() > 2 && ((text[0] == '"' && text.back() == '"') ||
                                               (text[0] == '<' && text.back() == '>'));
    if (!is_header || directive.empty()) continue;
    const bool is_test = tokens[i - 2].text == "__has_include";
    if (is_test || directive == "include") includes.push_back({text, line, is_test});
  }
  return includes;
}

bool names_source(std::string_view path) {
  const std::string ending = std::filesystem::path(path).extension();
  return ending == ".cu" || ending == ".cuh" || ending == ".cpp" || ending == ".cc";
}

std::string normal_path(const std::string& path) {
  return std::filesystem::path(path).lexically_normal();
}

}  // namespace ks
