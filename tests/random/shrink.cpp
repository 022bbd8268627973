#include "shrink.h"

#include <fmt/core.h>

#include <optional>
#include <stdexcept>
#include <utility>

#include "codegen/descriptor/descriptor.h"

namespace ks::test {
namespace {

std::optional<Graph> try_parse(const Script& script) {
  try {
    return parse_descriptor(descriptor_of(script));
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

// The script up to line `last`, with `name` as its only output.
Script ending_at(const Script& script, std::size_t last, const std::string& name) {
  Script shorter(script.begin(), script.begin() + static_cast<std::ptrdiff_t>(last) + 1);
  shorter.push_back("output(" + name + ")");
  return shorter;
}

std::string input_like(const Graph& graph) {
  std::vector<std::string> dim_names;
  for (const Dim& dim : graph.dims) dim_names.push_back(dim.name);
  const Node& node = graph[graph.outputs[0].node];
  std::string sizes;
  for (const Expr& size : node.shape) {
    sizes += fmt::format("{}'{}'", sizes.empty() ? "" : ", ", size.to_string(dim_names));
  }
  return fmt::format("{} = input(dtype={}, shape=[{}])", graph.outputs[0].name, name_of(node.dtype),
                     sizes);
}

// The ways to simplify line k.
std::vector<Script> simpler(const Script& script, std::size_t k) {
  std::vector<Script> found;
  const auto replace = [&](const std::string& line) { found.emplace_back(script)[k] = line; };
  found.push_back(script);
  found.back().erase(found.back().begin() + static_cast<std::ptrdiff_t>(k));

  const std::string& line = script[k];
  if (const auto strides = line.find(", strides="); strides != std::string::npos) {
    replace(line.substr(0, strides) + ")");
  }
  const auto equals = line.find(" = ");
  if (equals == std::string::npos || line.find("= input(") != std::string::npos) return found;
  const Script shorter = ending_at(script, k, line.substr(0, equals));
  if (const auto graph = try_parse(shorter)) {
    if (shorter.size() < script.size()) found.insert(found.begin(), shorter);
    replace(input_like(*graph));
  }
  return found;
}

}  // namespace

Script shrink(Script script, const std::function<bool(const Script&)>& fails) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (std::size_t k = script.size(); k-- > 0;) {
      for (const Script& candidate : simpler(script, k)) {
        const std::optional<Graph> graph = try_parse(candidate);
        if (!graph || graph->outputs.empty() || !fails(candidate)) continue;
        script = candidate;
        changed = true;
        break;
      }
    }
  }
  return script;
}

}  // namespace ks::test
