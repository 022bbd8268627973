// The search space, legality and defaults of the gemv.

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/skeletons/parameters.h"
#include "codegen/skeletons/products/gemv.h"
#include "codegen/skeletons/products/writer.h"
#include "codegen/skeletons/skeleton.h"

namespace ks {
namespace {

constexpr std::int64_t kMostLanes = 128;
constexpr std::int64_t kMostLanesOnCuda = 64;
constexpr std::int64_t kMostPacketsInAStep = 8;
constexpr std::int64_t kLongestStretch = 8192;
constexpr std::int64_t kMostSplits = 32;
constexpr std::int64_t kEntriesInARegister = 32;
// Beyond these a kernel compiles slowly.
constexpr std::int64_t kMostUnrolledCodes = 512;
constexpr std::int64_t kMostUnrolledProducts = 2048;

// The fields in a byte of the matrix, if they never cross into the next.
std::int64_t fields_per_byte(const ProductShape& shape) {
  const double count = 1 / shape.columns.bytes;
  return count == 2 || count == 4 || count == 8 ? static_cast<std::int64_t>(count) : 1;
}

// The elements that take about this many bytes of the matrix.
std::int64_t elements_in(const ProductShape& shape, int bytes) {
  const auto count = static_cast<std::uint64_t>(bytes / std::max(shape.columns.bytes, 0.125));
  return static_cast<std::int64_t>(std::bit_floor(std::max<std::uint64_t>(count, 1)));
}

std::int64_t vectors_at_sizes(const Problem& problem, const ProductShape& shape) {
  return std::clamp<std::int64_t>(shape.rows.count.evaluate(problem.sizes), 1, kMostVectors);
}

// A longer step would span several scales, and so could not keep them out of the inner loop.
std::int64_t longest_step(const Problem& problem, const ProductShape& shape) {
  const ScaledCodes matrix(shape, shape.columns, 2);
  const std::int64_t with_a_scale_for_each_lane = 4 * fields_per_byte(shape) * gemv_lanes(problem);
  return std::min(std::max(matrix.group, with_a_scale_for_each_lane), kMostLanes);
}

// The codes become bfloat16 through a table that fills one register of AVX-512.
bool can_pair(const Problem& problem, const ProductShape& shape) {
  const ScaledCodes matrix(shape, shape.columns, 2);
  return problem.target.multiplies_bfloat16 &&
         shape.kernel->values[shape.rows.factor.value].dtype == DType::BFloat16 &&
         matrix.has_codes_below(kEntriesInARegister);
}

bool packs_pairs(const Problem& problem, const ProductShape& shape, const Config& config) {
  const GemvPacking packing(problem, shape, config);
  return packing.deal == 4 && packing.matrix.has_codes_below(kEntriesInARegister);
}

SearchSpace space_of(const Problem& problem) {
  const ProductShape shape = gemv_shape(problem);
  const bool cuda = problem.target.is_cuda();
  const std::int64_t lanes = gemv_lanes(problem);
  const std::int64_t longest = cuda ? kMostLanesOnCuda : longest_step(problem, shape);
  const std::int64_t widest =
      std::min(elements_in(shape, cuda ? 32 : 2 * problem.target.register_bytes), longest);
  SearchSpace space{{"width", powers_of_two(lanes, widest)}};
  if (fields_per_byte(shape) > 1)
    space.push_back({"interleave", powers_of_two(1, fields_per_byte(shape))});
  space.push_back(cuda ? Parameter{"unroll", powers_of_two(1, 4)}
                       : Parameter{"step", powers_of_two(lanes, longest)});
  space.push_back({"lines", powers_of_two(1, cuda ? 8 : 4)});
  Parameter& vectors = space.emplace_back(Parameter{"vectors"});
  for (const std::int64_t count : {1, 2, 3, 4, 6, 8}) {
    if (count <= round_up_to_power_of_two(vectors_at_sizes(problem, shape)))
      vectors.values.push_back(count);
  }
  if (cuda) {
    space.push_back({"block", powers_of_two(64, 512)});
    space.push_back({"team", powers_of_two(1, 256)});
    space.push_back(
        {"splits", powers_of_two(1, std::min(kMostSplits, shape.depth.range().max / 64))});
  } else {
    space.push_back({"depth", powers_of_two(512, kLongestStretch)});
    if (can_pair(problem, shape)) space.push_back({"pairs", {0, 1}});
    add_prefetching(problem, 1, space);
    add_tile_and_threads(problem, space);
  }
  return space;
}

// A search asks this of thousands of configs, so the factors are inspected only if they matter.
std::string objection_to_packing(const Problem& problem, const Config& config, Variant variant) {
  const std::int64_t width = config.at("width");
  const std::int64_t step = value_of(config, "step", width);
  if (width < gemv_lanes(problem) * value_of(config, "interleave", 1))
    return "a packet is too short to interleave";
  if (step < width || step > kMostPacketsInAStep * width) return "a step has 1 to 8 packets";
  Guards guards(problem.sizes, variant == Variant::Guarded);
  if (guards.multiple_of(problem.kernel.shape.back(), step) == step) return {};
  const bool needs_whole_steps =
      step > width || GemvPacking(problem, gemv_shape(problem), config).needs_whole_steps();
  return needs_whole_steps ? "this needs a depth that is a whole number of steps" : "";
}

std::string objection(const Problem& problem, const Config& config) {
  const bool cuda = problem.target.is_cuda();
  const std::int64_t sums = config.at("lines") * config.at("vectors");
  const std::int64_t decoded =
      config.at("lines") * (cuda ? config.at("width") * config.at("unroll") : config.at("step"));
  if (cuda) {
    if (config.at("team") > config.at("block")) return "a team is larger than the block";
    if (config.at("team") * 32 < config.at("block")) return "a block has more than 32 teams";
    if (sums * size_of(accumulator_of(problem.kernel)) > 128)
      return "lines x vectors needs more registers than a thread has";
  } else if (sums > register_count(problem) * 3 / 4) {
    return "lines x vectors needs more registers than a core has";
  }
  if (decoded > kMostUnrolledCodes || decoded * config.at("vectors") > kMostUnrolledProducts)
    return "it would compile too slowly";
  std::string objection = objection_to_packing(problem, config, Variant::Guarded);
  if (!objection.empty() || value_of(config, "pairs") == 0) return objection;
  return packs_pairs(problem, gemv_shape(problem), config)
             ? ""
             : "pairs need whole registers of small codes";
}

// The widest packets, and then the longest steps, that keep the scales out of the inner loop.
void choose_packets(const Problem& problem, const ProductShape& shape, Variant variant,
                    Config& config) {
  const bool cuda = problem.target.is_cuda();
  const ScaledCodes best(shape, shape.columns, 2);
  const std::int64_t lanes = gemv_lanes(problem);
  const std::int64_t longest = cuda ? kMostLanesOnCuda : longest_step(problem, shape);
  std::int64_t widest =
      std::min(elements_in(shape, cuda ? 16 : problem.target.register_bytes), longest);
  // A load can widen bytes on its way.
  if (!cuda && best.values[best.codes].kind == ValueKind::Load && size_of(best.code_type()) == 1)
    widest = lanes;
  widest = std::max(widest, lanes);

  const auto fits = [&](bool must_scale) {
    return objection_to_packing(problem, config, variant).empty() &&
           (!must_scale || GemvPacking(problem, shape, config).matrix.group == best.group);
  };
  for (const bool must_scale : {true, false}) {
    for (std::int64_t width = widest; width >= std::max(lanes, must_scale ? widest / 4 : 1);
         width /= 2) {
      config["width"] = width;
      for (std::int64_t interleave =
               std::min(fields_per_byte(shape), std::max<std::int64_t>(width / (4 * lanes), 1));
           interleave >= 1; interleave /= 2) {
        if (fields_per_byte(shape) > 1) config["interleave"] = interleave;
        const bool sums_first = !cuda && best.scale != kNoValue;
        for (std::int64_t step = sums_first ? longest : width; step >= width; step /= 2) {
          if (!cuda) config["step"] = step;
          if (fits(must_scale)) return;
        }
      }
    }
  }
}

void choose_for_cuda(const Problem& problem, const ProductShape& shape, Config& config) {
  const std::int64_t packets = ceil_div(shape.depth, config["width"]).evaluate(problem.sizes);
  const std::int64_t lines = (shape.batches() * shape.columns.count).evaluate(problem.sizes);
  const std::int64_t threads_wanted = 256 * std::int64_t{problem.target.processors};
  // More lines share the loads of the vectors, and fewer make more threads.
  std::int64_t& each = config["lines"] = 4;
  while (each > 1 &&
         (lines * packets < each * threads_wanted || !objection(problem, config).empty()))
    each /= 2;

  const std::int64_t sharing =
      round_up_to_power_of_two(threads_wanted * each / std::max<std::int64_t>(lines, 1));
  const std::int64_t most =
      std::max(round_up_to_power_of_two(packets / 4),
               std::min<std::int64_t>(round_up_to_power_of_two(packets), kWarp));
  config["team"] =
      std::clamp<std::int64_t>(std::min(std::max<std::int64_t>(sharing, 8), most), 4, 128);
  const std::int64_t splits =
      std::min({sharing, most, kMostSplits * config["team"]}) / config["team"];
  config["splits"] = splits >= 4 && splits <= shape.depth.range().max / 64 ? splits : 1;
}

Config default_of(const Problem& problem, Variant variant) {
  const ProductShape shape = gemv_shape(problem);
  const bool cuda = problem.target.is_cuda();
  const std::int64_t count = vectors_at_sizes(problem, shape);
  const std::int64_t vectors = count <= 4 ? count : count <= 6 ? (cuda ? 6 : 3) : (cuda ? 8 : 4);
  Config config{{"vectors", vectors}, {"lines", 1}};
  choose_packets(problem, shape, variant, config);
  if (cuda) {
    config.insert({{"unroll", 1}, {"block", 128}, {"team", kWarp}, {"splits", 1}});
    choose_for_cuda(problem, shape, config);
  } else {
    config["lines"] = 8 * vectors <= register_count(problem) ? 4 : 2;
    // Long streams of the matrix matter more than keeping the vectors in the first cache.
    config["depth"] = kLongestStretch;
    config["prefetch"] = 1;
    if (can_pair(problem, shape)) config["pairs"] = packs_pairs(problem, shape, config) ? 1 : 0;
    choose_thread_parameters(problem, config);
  }
  return config;
}

}  // namespace

const SkeletonRules kGemvRules = {space_of, default_of, objection, write_gemv};

}  // namespace ks
