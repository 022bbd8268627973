#include "runtime/user/macros.h"

#include <algorithm>
#include <array>
#include <set>

#include "codegen/user/tokens.h"

namespace ks {
namespace {

// After any other word, a name is being declared.
constexpr auto kWordsBeforeValues = std::to_array<std::string_view>(
    {"return", "case", "else", "do", "and", "or", "not", "xor", "sizeof"});

struct NameUses {
  std::set<std::string_view> mentioned, declared, tested;
  bool pastes_tokens = false;  // Then any name may be mentioned.

  void add(std::string_view source, const Config& parameters) {
    const std::vector<Token> tokens = tokens_of(source);
    for (std::size_t i = 1; i < tokens.size(); ++i) {
      const Token& token = tokens[i];
      const Token& before = tokens[i - 1];
      pastes_tokens |= token.text == "#" && before.text == "#";
      if (!parameters.contains(token.text)) continue;
      mentioned.insert(token.text);
      if (token.directive.starts_with("if") || token.directive == "elif") tested.insert(token.text);
      if (token.directive.empty() && before.directive.empty() && before.is_word() &&
          std::ranges::count(kWordsBeforeValues, before.text) == 0) {
        declared.insert(token.text);
      }
    }
  }
};

}  // namespace

std::vector<std::string> macro_parameters(const KernelFile& file,
                                          std::span<const std::string_view> sources) {
  NameUses uses;
  for (const std::string_view source : sources) uses.add(source, file.defaults);
  const std::vector<Token> entry = tokens_of(file.entry);

  std::vector<std::string> macros;
  for (const auto& [name, values] : file.space) {
    const bool is_in_option = std::ranges::any_of(file.options, [&name = name](const auto& option) {
      return option.find(name) != option.npos;
    });
    const bool is_template_parameter = std::ranges::count(entry, name, &Token::text) > 0 &&
                                       uses.declared.contains(name) && !uses.tested.contains(name);
    if ((uses.mentioned.contains(name) || uses.pastes_tokens || is_in_option) &&
        !is_template_parameter) {
      macros.push_back(name);
    }
  }
  return macros;
}

}  // namespace ks
