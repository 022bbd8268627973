#pragma once

#include <map>
#include <sstream>
#include <string>

#include "codegen/descriptor/descriptor.h"
#include "codegen/render/render.h"
#include "runtime/compile/compiler.h"
#include "support/script.h"

namespace ks::test {

// The first kernel of a script, compiled with its default config and then `settings`.
inline Binary compile_for(int sm, const std::string& script, const Config& settings = {}) {
  const Graph graph = parse_descriptor(from_script(script));
  const Pipeline pipeline = fuse(graph);
  const Problem problem{*pipeline.steps.at(0).kernel, typical_cuda_target(sm), graph.opt_dims()};
  Config config = default_config(problem);
  for (const auto& [name, value] : settings) config.at(name) = value;
  return cuda_compiler(sm)->compile(render(problem, config).source);
}

// How often each instruction, such as "ld.global.nc.v4.u32", stands in the PTX.
class Instructions {
 public:
  explicit Instructions(const std::string& ptx) {
    std::istringstream lines(ptx);
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      std::string word;
      while (words >> word && (word[0] == '@' || word == "{")) {
      }
      if (line.ends_with(';') && !word.empty() && word[0] != '.') ++counts_[word];
    }
  }

  int starting_with(std::string_view prefix) const {
    int total = 0;
    for (const auto& [name, count] : counts_) total += name.starts_with(prefix) ? count : 0;
    return total;
  }

  // The count of each width in bytes, among the loads or stores with this prefix.
  std::map<int, int> widths(std::string_view prefix) const {
    std::map<int, int> result;
    for (const auto& [name, count] : counts_) {
      if (!name.starts_with(prefix)) continue;
      const int lanes = name.find(".v4.") != std::string::npos   ? 4
                        : name.find(".v2.") != std::string::npos ? 2
                                                                 : 1;
      result[lanes * std::stoi(name.substr(name.rfind('.') + 2)) / 8] += count;
    }
    return result;
  }

 private:
  std::map<std::string, int> counts_;
};

}  // namespace ks::test
