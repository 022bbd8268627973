#include "codegen/descriptor/signature.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

using Synonym = std::pair<std::string_view, std::string_view>;

// A key that an op does not have may stand for one that it has. PyTorch's Python functions and its
// ATen schemas disagree about these.
constexpr auto kSynonyms = std::to_array<Synonym>({
    {"self", "input"},
    {"axis", "dim"},
    {"dims", "dim"},
    {"dim", "dims"},
    {"size", "shape"},
    {"shape", "size"},
    {"sizes", "size"},
    {"keepdims", "keepdim"},
    {"source", "src"},
    {"src", "source"},
    {"value", "src"},
    {"strides", "stride"},
});

std::string_view trim(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    parts.push_back(trim(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::size_t find_parameter(const std::vector<Parameter>& parameters, const Cursor& member) {
  std::vector<std::string_view> names;
  names.reserve(parameters.size());
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  auto found = std::find(names.begin(), names.end(), member.key());
  for (const auto& [given, meant] : kSynonyms) {
    if (found == names.end() && given == member.key()) {
      found = std::find(names.begin(), names.end(), meant);
    }
  }
  if (found != names.end()) return found - names.begin();
  names.insert(names.end(), {"in", "out"});
  member.fail(unknown_name("attribute", member.key(), names));
}

}  // namespace

std::vector<std::string_view> Signature::names_in(std::string_view text) {
  return split(text.substr(0, text.find('(')), '|');
}

Signature::Signature(std::string_view text) : name(names_in(text)[0]) {
  const std::size_t open = text.find('(');
  bool is_operand = true;
  for (const std::string_view group : split(text.substr(open + 1, text.size() - open - 2), ';')) {
    for (std::string_view entry : split(group, ',')) {
      const bool is_list = entry.starts_with('*');
      const auto sides = split(entry.substr(is_list ? 1 : 0), '=');
      parameters.push_back({sides[0], is_operand, is_list});
      if (sides.size() > 1) parameters.back().fallback = parse_json(sides[1]);
    }
    is_operand = false;
  }
}

Arguments bind_arguments(const Signature& signature, const Cursor& op) {
  const std::vector<Parameter>& parameters = signature.parameters;
  Arguments arguments(parameters.size());
  for (const Cursor& member : op.members()) {
    if (member.key() == "op" || member.key() == "in" || member.key() == "out") continue;
    const std::size_t i = find_parameter(parameters, member);
    if (!arguments[i].empty()) member.fail(quote(parameters[i].name) + " is given twice");
    if (member.is_null()) continue;
    arguments[i] = parameters[i].is_list ? member.items_or_self() : std::vector{member};
  }

  const auto in = op.find("in");
  const std::vector<Cursor> operands = in ? in->items_or_self() : std::vector<Cursor>{};
  auto next = operands.begin();
  std::size_t i = 0;
  for (; i < parameters.size() && parameters[i].is_operand && next != operands.end(); ++i) {
    if (!arguments[i].empty()) next->fail(quote(parameters[i].name) + " is given twice");
    auto end = next + 1;
    if (parameters[i].is_list) {
      end = operands.end();
      for (std::size_t later = i + 1; later < parameters.size() && end != next; ++later) {
        if (parameters[later].is_operand && arguments[later].empty()) --end;
      }
    }
    if (parameters[i].is_list || !next->is_null()) arguments[i].assign(next, end);
    next = end;
  }
  if (next != operands.end()) {
    next->fail(fmt::format("{} takes at most {} operand{}", signature.name, i, i == 1 ? "" : "s"));
  }

  for (i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (!arguments[i].empty()) continue;
    if (!parameter.fallback) {
      op.fail(fmt::format("{} needs the {} {}", signature.name,
                          parameter.is_operand ? "operand" : "attribute", quote(parameter.name)));
    }
    arguments[i].emplace_back(*parameter.fallback, member_path(op.path(), parameter.name));
  }
  return arguments;
}

}  // namespace ks::descriptor
