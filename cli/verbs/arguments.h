#pragma once

// From the words on a command line to what they name. Failures are std::invalid_argument.

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "cli/verbs/verbs.h"
#include "codegen/ir/graph.h"
#include "runtime/program/dim_solver.h"
#include "runtime/user/translation.h"

namespace ks {
struct DeviceInfo;
}  // namespace ks

namespace ks::cli {

// Calls `action`, and puts "place: " before any complaint about bad input.
template <typename Action>
auto at_place(const std::string& place, Action action) {
  try {
    return action();
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(place + ": " + error.what());
  }
}

struct Descriptor {
  std::string path;
  std::string text;
  Graph graph;
  std::vector<KernelSnapshot> kernels;

  // From a file, or the folder of an export.
  static Descriptor load(const std::string& path, std::span<const std::string> kernel_files = {});
  Translation translate(const Target& target) const;
  // If it has a user's kernels, and all are for another target.
  void warn_if_no_kernel_for(const DeviceInfo& device) const;
  const std::string& name() const { return graph.name.empty() ? path : graph.name; }
};

template <typename Named>
std::vector<std::string> names_of(const std::vector<Named>& items) {
  std::vector<std::string> names;
  for (const Named& item : items) names.push_back(item.name);
  return names;
}

// The values given with `flag`, by the position of their name in `names`.
std::map<std::size_t, std::string> resolve(std::string_view flag, const Assignments& assignments,
                                           std::span<const std::string> names);

std::int64_t parse_integer(const std::string& text);

// A solver that knows the values given with --dim. The graph must outlive it.
DimSolver solver_for(const Graph& graph, const Assignments& dims);

// The values given with --dim, and opt for the other dims.
DimValues choose_dims(const Descriptor& descriptor, const Assignments& dims);
// The same, unless the user's kernel for this target has files of test data.
DimValues choose_dims(const Descriptor& descriptor, const Assignments& dims, const Target& target);

}  // namespace ks::cli
