#include "codegen/render/amalgamate.h"

#include <fmt/core.h>

#include <set>
#include <stdexcept>
#include <vector>

#include "templates/embedded.h"

namespace ks {
namespace {

constexpr std::string_view kInclude = "#include \"";
constexpr std::string_view kPragmaOnce = "#pragma once";

// Where the first line that is one of the two directives above starts, or the text's end.
size_t find_directive(std::string_view text) {
  for (size_t at = text.find('#'); at != std::string_view::npos; at = text.find('#', at + 1)) {
    if (at > 0 && text[at - 1] != '\n') continue;
    if (text.substr(at).starts_with(kInclude) || text.substr(at).starts_with(kPragmaOnce))
      return at;
  }
  return text.size();
}

// Lists the runs of lines that make up the result.
void collect(std::string_view text, std::set<std::string_view>& included,
             std::vector<std::string_view>& runs) {
  while (!text.empty()) {
    const std::string_view run = text.substr(0, find_directive(text));
    runs.push_back(run);
    if (!run.empty() && !run.ends_with('\n')) runs.emplace_back("\n");
    text.remove_prefix(run.size());

    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!line.starts_with(kInclude)) continue;
    const auto path =
        line.substr(kInclude.size(), line.find('"', kInclude.size()) - kInclude.size());
    const std::string_view header = embedded_template(path);
    if (header.empty()) throw std::logic_error(fmt::format("no template named {}", path));
    if (included.insert(path).second) collect(header, included, runs);
  }
}

}  // namespace

std::string amalgamate(std::string_view source) {
  std::set<std::string_view> included;
  std::vector<std::string_view> runs;
  collect(source, included, runs);

  size_t size = 0;
  for (const std::string_view run : runs) size += run.size();
  std::string out;
  out.reserve(size);
  for (const std::string_view run : runs) out.append(run);
  return out;
}

}  // namespace ks
