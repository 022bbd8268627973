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
constexpr std::int64_t kLongestStep = 256;
constexpr std::int64_t kCachedBytes = 32 << 10;
constexpr std::int64_t kMostSplits = 32;
constexpr std::int64_t kMostUnrolledProducts = 2048;  // Beyond this a kernel compiles slowly.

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

SearchSpace space_of(const Problem& problem) {
  const ProductShape shape = gemv_shape(problem);
  const bool cuda = problem.target.is_cuda();
  const std::int64_t lanes = problem.target.register_bytes / size_of(shape.accumulator);
  const std::int64_t widest =
      std::min(elements_in(shape, cuda ? 32 : 2 * problem.target.register_bytes),
               cuda ? kMostLanesOnCuda : kMostLanes);
  SearchSpace space{{"width", powers_of_two(cuda ? 1 : lanes, widest)}};
  if (fields_per_byte(shape) > 1)
    space.push_back({"interleave", powers_of_two(1, fields_per_byte(shape))});
  space.push_back({"unroll", powers_of_two(1, cuda ? 4 : 8)});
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
    space.push_back({"depth", powers_of_two(512, 8192)});
    add_thread_parameters(problem, space);
  }
  return space;
}

std::string objection_to_packing(const Problem& problem, const ProductShape& shape,
                                 const GemvPacking& packing, Variant variant) {
  if (packing.width < packing.lanes * packing.interleave)
    return "a packet is too short to interleave";
  if (packing.step > kLongestStep) return "width x unroll is too long";
  Guards guards(problem.sizes, variant == Variant::Guarded);
  if (packing.needs_whole_steps() &&
      guards.multiple_of(shape.depth, packing.step) != packing.step) {
    return "this needs a depth that is a whole number of steps";
  }
  return {};
}

std::string objection(const Problem& problem, const Config& config) {
  const ProductShape shape = gemv_shape(problem);
  const std::int64_t sums = config.at("lines") * config.at("vectors");
  const std::int64_t unrolled = sums * config.at("width") * config.at("unroll");
  if (problem.target.is_cuda()) {
    if (config.at("team") > config.at("block")) return "a team is larger than the block";
    if (config.at("team") * 32 < config.at("block")) return "a block has more than 32 teams";
    if (sums * size_of(shape.accumulator) > 128)
      return "lines x vectors needs more registers than a thread has";
  } else if (sums > (problem.target.register_bytes == 64 ? 24 : 12)) {
    return "lines x vectors needs more registers than a core has";
  }
  if (unrolled > kMostUnrolledProducts) return "it would compile too slowly";
  return objection_to_packing(problem, shape, GemvPacking(problem, shape, config),
                              Variant::Guarded);
}

// The widest packets, and then the longest steps, that keep the scales out of the inner loop.
void choose_packets(const Problem& problem, const ProductShape& shape, Variant variant,
                    Config& config) {
  const bool cuda = problem.target.is_cuda();
  const ScaledCodes best(shape, shape.columns, 2);
  const std::int64_t lanes = cuda ? 1 : problem.target.register_bytes / size_of(shape.accumulator);
  std::int64_t widest = std::min(elements_in(shape, cuda ? 16 : problem.target.register_bytes),
                                 cuda ? kMostLanesOnCuda : kMostLanes);
  // A load can widen bytes on its way.
  if (!cuda && best.values[best.codes].kind == ValueKind::Load && size_of(best.code_type()) == 1)
    widest = lanes;
  widest = std::max(widest, lanes);

  const auto fits = [&](bool must_scale) {
    const GemvPacking packing(problem, shape, config);
    return objection_to_packing(problem, shape, packing, variant).empty() &&
           (!must_scale || packing.matrix.group == best.group);
  };
  for (const bool must_scale : {true, false}) {
    for (std::int64_t width = widest; width >= std::max(lanes, must_scale ? widest / 4 : 1);
         width /= 2) {
      config["width"] = width;
      for (std::int64_t interleave =
               std::min(fields_per_byte(shape), std::max<std::int64_t>(width / (4 * lanes), 1));
           interleave >= 1; interleave /= 2) {
        if (fields_per_byte(shape) > 1) config["interleave"] = interleave;
        const std::int64_t longest =
            cuda || best.scale == kNoValue ? 1 : std::min<std::int64_t>(kMostLanes / width, 8);
        for (config["unroll"] = longest; config["unroll"] >= 1; config["unroll"] /= 2) {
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
  const std::int64_t most = std::max(round_up_to_power_of_two(packets / 4),
                                     std::min<std::int64_t>(round_up_to_power_of_two(packets), 32));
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
  Config config{{"vectors", vectors}, {"lines", 1}, {"unroll", 1}};
  choose_packets(problem, shape, variant, config);
  if (cuda) {
    config.insert({{"block", 128}, {"team", 32}, {"splits", 1}});
    choose_for_cuda(problem, shape, config);
  } else {
    config["lines"] = vectors <= 2 ? 4 : 2;
    config["depth"] = powers_of_two(512, kCachedBytes / size_of(shape.accumulator) /
                                             (vectors == 1 ? 1 : 2 * vectors))
                          .back();
    choose_thread_parameters(problem, config);
  }
  return config;
}

}  // namespace

const SkeletonRules kGemvRules = {space_of, default_of, objection, write_gemv};

}  // namespace ks
