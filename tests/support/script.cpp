#include "support/script.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace ks::test {
namespace {

using Items = std::vector<std::string>;

std::string joined(const Items& items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& item : items) {
    text += text.empty() ? item : std::string(separator) + item;
  }
  return text;
}

// The comma-separated items of `text`, as JSON.
Items split(std::string_view text) {
  Items items(1);
  int depth = 0;
  for (std::size_t i = 0; i < text.size();) {
    const char c = text[i];
    std::size_t end = i + 1;
    if (c == '\'') {
      end = text.find('\'', end) + 1;
      if (end == 0) throw std::logic_error(fmt::format("an open quote in {}", text));
      items.back() += fmt::format("\"{}\"", text.substr(i + 1, end - i - 2));
    } else if (c == ',' && depth == 0) {
      items.emplace_back();
    } else if (std::string_view("[],=").find(c) != std::string_view::npos) {
      depth += c == '[' ? 1 : c == ']' ? -1 : 0;
      items.back() += c == ',' ? ", " : c == '=' ? ": " : std::string(1, c);
    } else if (c != ' ') {
      end = std::min(text.find_first_of("[],= ", i), text.size());
      const std::string word(text.substr(i, end - i));
      const bool literal = std::isdigit(word[c == '-' ? 1 : 0]) != 0 || word == "true" ||
                           word == "false" || word == "null";
      items.back() += literal ? word : '"' + word + '"';
    }
    i = end;
  }
  std::erase(items, "");
  return items;
}

struct Line {
  Items names;
  std::string callee;
  Items operands;
  std::string attributes;  // Each after a comma.

  explicit Line(std::string_view text) {
    const std::size_t open = text.find('(');
    const std::size_t start = text.rfind('=', open) + 1;
    if (start > 0) names = split(text.substr(0, start - 1));
    callee = split(text.substr(start, open - start)).at(0);
    for (const std::string& item : split(text.substr(open + 1, text.rfind(')') - open - 1))) {
      if (item.find("\": ") == std::string::npos) {
        operands.push_back(item);
      } else {
        attributes += ", " + item;
      }
    }
  }

  std::string as_op() const {
    const std::string out = names.size() == 1 ? names[0] : "[" + joined(names) + "]";
    return fmt::format("{{{}\"op\": {}{}{}}}", names.empty() ? "" : "\"out\": " + out + ", ",
                       callee, operands.empty() ? "" : ", \"in\": [" + joined(operands) + "]",
                       attributes);
  }
};

}  // namespace

std::string from_script(std::string_view script) {
  Items dims;
  Items inputs;
  Items ops;
  Items outputs;
  std::istringstream lines{std::string(script)};
  for (std::string text; std::getline(lines, text);) {
    if (text.find_first_not_of(' ') == std::string::npos) continue;
    const Line line(text);
    const auto named = [&](const std::string& name) {
      return fmt::format("{{\"name\": {}{}}}", name, line.attributes);
    };
    if (line.callee == "\"dim\"") {
      dims.push_back(fmt::format("{}: {{{}}}", line.names.at(0), line.attributes.substr(2)));
    } else if (line.callee == "\"input\"") {
      inputs.push_back(named(line.names.at(0)));
    } else if (line.callee == "\"output\"") {
      for (const std::string& name : line.operands) {
        outputs.push_back(line.attributes.empty() ? name : named(name));
      }
    } else {
      ops.push_back(line.as_op());
    }
  }
  return fmt::format(
      "{{\n  \"version\": 1,\n  \"dims\": {{{}}},\n  \"inputs\": [\n    {}\n  ],\n"
      "  \"ops\": [\n    {}\n  ],\n  \"outputs\": [{}]\n}}\n",
      joined(dims), joined(inputs, ",\n    "), joined(ops, ",\n    "), joined(outputs));
}

}  // namespace ks::test
