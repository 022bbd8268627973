#include "codegen/render/amalgamate.h"

#include <fmt/core.h>

#include <set>
#include <stdexcept>

#include "templates/embedded.h"

namespace ks {
namespace {

constexpr std::string_view kInclude = "#include \"";

void append(std::string_view text, std::set<std::string_view>& included, std::string& out) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with(kInclude)) {
      const auto path =
          line.substr(kInclude.size(), line.find('"', kInclude.size()) - kInclude.size());
      const std::string_view header = embedded_template(path);
      if (header.empty()) throw std::logic_error(fmt::format("no template named {}", path));
      if (included.insert(path).second) append(header, included, out);
    } else if (line != "#pragma once") {
      out.append(line).push_back('\n');
    }
  }
}

}  // namespace

std::string amalgamate(std::string_view source) {
  std::set<std::string_view> included;
  std::string out;
  append(source, included, out);
  return out;
}

}  // namespace ks
