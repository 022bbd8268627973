#include "runtime/user/flatten.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "codegen/render/amalgamate.h"
#include "runtime/support/digest.h"
#include "runtime/user/includes.h"
#include "runtime/user/macros.h"

namespace ks {
namespace {

constexpr std::string_view kVecHeader = "kernsmith/vec.h";

// NVRTC has none of these. It has most of what they declare for a device, and libc.h the rest.
constexpr auto kLikeLibc = std::to_array<std::string_view>({"algorithm",
                                                            "assert.h",
                                                            "cassert",
                                                            "cfloat",
                                                            "climits",
                                                            "cmath",
                                                            "cstddef",
                                                            "cstdint",
                                                            "cstdio",
                                                            "cstdlib",
                                                            "cstring",
                                                            "cuda.h",
                                                            "cuda_runtime.h",
                                                            "cuda_runtime_api.h",
                                                            "device_launch_parameters.h",
                                                            "float.h",
                                                            "inttypes.h",
                                                            "limits.h",
                                                            "math.h",
                                                            "stddef.h",
                                                            "stdint.h",
                                                            "stdio.h",
                                                            "stdlib.h",
                                                            "string.h"});
constexpr auto kInLibcudacxx = std::to_array<std::string_view>(
    {"array", "bit", "complex", "functional", "limits", "tuple", "type_traits", "utility"});

// Messages and line tables then name the user's file.
std::string line_directive(int line, std::string_view path) {
  std::string escaped;
  for (const char c : path) escaped.append(c == '"' || c == '\\' ? "\\" : "") += c;
  return fmt::format("#line {} \"{}\"\n", line, escaped);
}

class Flattener {
 public:
  Flattener(const KernelFile& file, const KernelSnapshot& snapshot)
      : file_(file), files_(snapshot.files) {}

  UserCode run() && {
    const std::string source = normal_path(file_.source);
    if (!files_.contains(source)) throw std::invalid_argument("the snapshot lacks the source");
    header_for(source);
    std::vector<std::string_view> sources;
    while (sources.size() < paths_.size()) {
      const std::string path = paths_[sources.size()];
      for (const Include& include : includes_in(sources.emplace_back(files_.at(path)))) {
        if (const auto found = resolve(include, path)) header_for(*found);
      }
    }
    code_.macros = macro_parameters(file_, sources);
    for (std::size_t k = 0; k < paths_.size(); ++k) {
      std::string text = rewritten(paths_[k]);
      code_.headers[k].text = std::move(text);
    }

    code_.options = file_.options;
    for (const auto& [name, text] : code_.headers) code_.digest = digest({code_.digest, text});
    for (const std::string& option : code_.options) code_.digest = digest({code_.digest, option});
    return std::move(code_);
  }

 private:
  std::optional<std::string> resolve(const Include& include, const std::string& includer) const {
    for (std::string& path : include.paths(includer, file_.include_folders)) {
      if (files_.contains(path)) return std::move(path);
    }
    return std::nullopt;
  }

  std::string add_header(std::string text) {
    const std::string name = fmt::format("kernsmith-{}.h", code_.headers.size());
    return code_.headers.emplace_back(UserCode::Header{name, std::move(text)}).name;
  }

  std::string header_for(const std::string& path) {
    const auto [entry, is_new] = names_.try_emplace(path);
    if (is_new) {
      entry->second = add_header("");
      paths_.push_back(path);
    }
    return entry->second;
  }

  std::string header_for_template(const std::string& path) {
    std::string& name = template_names_[path];
    if (name.empty()) name = add_header("#pragma once\n" + amalgamate("#include \"" + path + "\""));
    return name;
  }

  std::string library_directives(std::string name) {
    const bool is_cuda = file_.target == Target::Kind::Cuda;
    const auto ours = [&](const std::string& path) {
      return fmt::format("#include <{}>\n", header_for_template(path));
    };
    if (name == kVecHeader) return ours(is_cuda ? "cuda/vec.h" : "cpu/vec.h");
    if (is_cuda && std::ranges::count(kLikeLibc, name) > 0) return ours("common/user/libc.h");
    const bool is_borrowed = is_cuda && std::ranges::count(kInLibcudacxx, name) > 0;
    if (is_borrowed) name.insert(0, "cuda/std/");
    code_.system_includes.insert(name);
    return fmt::format("#include <{}>\n{}", name,
                       is_borrowed ? "namespace std { using namespace ::cuda::std; }\n" : "");
  }

  // A library has its own uses for a name such as BLOCK_THREADS, so parameters are hidden from it.
  // That takes lines, and in a header of their own they move none of the user's.
  std::string header_for_library(const Include& include, const std::string& includer) {
    std::string text;
    for (const std::string& macro : code_.macros) text += fmt::format("#undef {}\n", macro);
    text += line_directive(include.line, includer) + library_directives(include.name());
    for (const std::string& macro : code_.macros)
      text += fmt::format("#define {0} {1}{0}\n", macro, kParameterPrefix);
    return add_header(std::move(text));
  }

  std::string rewritten(const std::string& path) {
    const std::string& source = files_.at(path);
    std::string text = line_directive(1, path);
    std::size_t copied = 0;
    for (const Include& include : includes_in(source)) {
      const std::optional<std::string> found = resolve(include, path);
      if (!found && include.is_test) continue;
      const std::size_t start = include.operand.data() - source.data();
      text.append(source, copied, start - copied);
      text += fmt::format("<{}>", found ? names_.at(*found) : header_for_library(include, path));
      copied = start + include.operand.size();
    }
    return text.append(source, copied);
  }

  const KernelFile& file_;
  const std::map<std::string, std::string>& files_;
  std::vector<std::string> paths_;  // Of the first headers, which are the user's.
  std::map<std::string, std::string> names_, template_names_;
  UserCode code_;
};

void expand(std::string_view text, std::map<std::string, std::string_view>& unused,
            std::string& listing) {
  for (const Include& include : includes_in(text)) {
    if (include.is_test || !include.name().starts_with("kernsmith-")) continue;
    const std::size_t end = include.operand.data() + include.operand.size() - text.data();
    listing += text.substr(0, text.rfind('#', end - 1));
    text.remove_prefix(end);
    if (const auto header = unused.extract(include.name()))
      expand(header.mapped(), unused, listing);
  }
  listing += text;
}

}  // namespace

UserCode flatten(const KernelFile& file, const KernelSnapshot& snapshot) {
  return Flattener(file, snapshot).run();
}

std::string listing_of(const RenderedKernel& kernel) {
  std::string source = amalgamate(kernel.source);
  if (!kernel.user) return source;
  std::map<std::string, std::string_view> unused;
  for (const auto& [name, text] : kernel.user->code->headers) unused[name] = text;
  std::string listing;
  expand(source, unused, listing);
  return listing;
}

}  // namespace ks
