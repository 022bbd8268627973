#pragma once

// From a fused kernel and a config to source code and launches. Pure, and so thread-safe.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "codegen/render/config.h"
#include "codegen/render/launch.h"
#include "codegen/render/target.h"

namespace ks {

struct UserUnit;

// A kernel, and the device and sizes that it should be fast on.
struct Problem {
  const Kernel& kernel;
  Target target;
  DimValues sizes;
};

// Why a packet is read a lane at a time.
enum class Gather : std::uint8_t {
  ByData,     // Its addresses are read from a tensor.
  Scattered,  // Its lanes lie far apart, or in no fixed arrangement.
};

struct RenderedKernel {
  std::string source;  // The generated part. amalgamate() adds the templates that it includes.
  std::vector<Launch> launches;
  Expr scratch_bytes;

  // It may run only if each binding's address is a multiple of its entry here,
  std::vector<int> alignments;
  // and each of these sizes is zero, as they are at Problem::sizes.
  std::vector<Expr> guards;

  std::string vector_type;        // How its largest input is read, such as "uint8x16".
  std::string schedule;           // Its name.
  std::map<int, Gather> gathers;  // By binding.

  std::shared_ptr<const UserUnit> user;  // Set if the source includes a user's.
};

std::string_view kind_name(const Kernel& kernel);  // "map", "row", ...
// The dims that the kernel depends on, in the order in which its signature names them.
std::vector<int> dims_of(const Kernel& kernel);
// The sizes that its winners are kept by: those dims, unless it is a user's.
std::vector<Expr> bucket_sizes(const Kernel& kernel);
// The least traffic that the kernel needs: all that it reads and writes, once.
std::int64_t bytes_moved(const Problem& problem);

// One for each schedule that applies, the default's first. Only a product has several.
std::vector<SearchSpace> search_spaces(const Problem& problem);
SearchSpace search_space(const Problem& problem);             // The default's.
Config default_config(const Problem& problem);                // Legal, and in the space.
std::vector<Config> default_configs(const Problem& problem);  // Of each of the spaces.
bool can_overlap(const Problem& problem);                     // Whether a config may have kOverlap.
// What to try first after the default. It may be the default, or not be legal.
Config promising_config(const Problem& problem);
// Why the config cannot be rendered, or is not in the space. Empty if it is legal.
std::string objection_to(const Problem& problem, const Config& config);

// A product wants other code for one row than for hundreds. These are the default variants for the
// counts of rows that `problem` can have but does not, each with guards that admit only its own.
std::vector<std::pair<Config, RenderedKernel>> render_row_classes(const Problem& problem);

// Why render() would refuse it. It takes any point of a user's space, behind guards that may fail.
std::string objection_to_rendering(const Problem& problem, const Config& config);
// Throws std::invalid_argument for such an objection.
RenderedKernel render(const Problem& problem, const Config& config);
// The variant behind the guards: it runs at all sizes, and needs only each element's own alignment.
RenderedKernel render_general(const Problem& problem);

}  // namespace ks
