// Attention on CUDA.

#include <algorithm>

#include "codegen/skeletons/parameters.h"
#include "codegen/skeletons/products/attention.h"
#include "codegen/skeletons/products/schedules.h"
#include "codegen/skeletons/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kRowsInAWarp = 16;
constexpr int kResultWidth = 4;

// As a tile holds it.
std::int64_t padded(const AttentionShape& shape, int axis) {
  return std::max<std::int64_t>(round_up_to_power_of_two(shape.size(axis)), 32);
}

int threads_of(const Config& config) {
  return static_cast<int>(config.at("rows") / kRowsInAWarp * kWarp);
}

// Tensor cores keep the queries in registers, so that the keys and values can take their place.
// The results leave through the same memory.
std::int64_t shared_bytes(const AttentionShape& shape, const Config& config) {
  const std::int64_t features = padded(shape, shape.feature_axis);
  const std::int64_t outputs = padded(shape, shape.output_axis);
  const std::int64_t queries = config.at("rows") * features * size_of(shape.element);
  const std::int64_t others = config.at("keys") * (features + outputs) * size_of(shape.element);
  return std::max(is_storage(shape.element) ? std::max(queries, others) : queries + others,
                  config.at("rows") * (std::min<std::int64_t>(outputs, 64) + 8) * 4);
}

SearchSpace space_of(const Problem& problem) {
  return {{"rows", powers_of_two(kRowsInAWarp, 128)},
          {"keys", powers_of_two(16, 128)},
          key_splits(AttentionShape(problem))};
}

std::string objection(const Problem& problem, const Config& config) {
  return shared_bytes(AttentionShape(problem), config) <= kMostSharedBytes
             ? ""
             : "the tiles do not fit in shared memory";
}

Config default_of(const Problem& problem, Variant variant) {
  const AttentionShape shape(problem);
  // Without cp.async, a tile passes through the registers that wide outputs leave.
  const bool crowded = problem.target.sm < 80 && padded(shape, shape.output_axis) > 64;
  const bool decodes =
      variant == Variant::Guarded && shape.rows().evaluate(problem.sizes) <= kRowsInAWarp;
  const std::int64_t rows = decodes ? 1 : round_up_to_power_of_two(shape.rows().range().max);
  Config config{{"rows", std::clamp<std::int64_t>(rows, kRowsInAWarp, 64)},
                {"keys", is_storage(shape.element) && !crowded ? 64 : 32}};
  const std::int64_t widest =
      std::max(padded(shape, shape.feature_axis), padded(shape, shape.output_axis));
  const auto bytes_for_a_thread = [&] {
    return config["keys"] * widest * size_of(shape.element) / threads_of(config);
  };
  while (!objection(problem, config).empty() || (config["keys"] > 16 && bytes_for_a_thread() > 128))
    config["keys"] /= 2;

  // Decoding has blocks of one warp, and each processor needs several to keep its loads in flight.
  const std::int64_t blocks =
      config["rows"] == kRowsInAWarp ? 16 * std::int64_t{problem.target.processors} : 1;
  config["splits"] = choose_key_splits(problem, config, blocks, 4 * config["keys"]);
  return config;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const AttentionShape shape(writer.problem());
  Schedule schedule = write_attention(writer, shape, "attention",
                                      {16 / size_of(shape.element), 2, kResultWidth}, config, body);
  schedule.header = "attention.h";
  const int block = threads_of(config);
  schedule.constants.insert(schedule.constants.end(),
                            {{"kBlock", block},
                             {"kSharedBytes", shared_bytes(shape, config)},
                             {"kOperandWidth", 16 / size_of(shape.element)},
                             {"kPaddedFeatures", padded(shape, shape.feature_axis)},
                             {"kPaddedOutputs", padded(shape, shape.output_axis)}});
  std::vector<Launch> launches{{shape.tiles(config) * config.at("splits"), block}};
  if (config.at("splits") > 1) {
    const Expr packets = ceil_div(Expr(shape.size(shape.output_axis)), kResultWidth);
    launches.push_back({ceil_div(shape.batches() * shape.rows() * packets, block), block});
  }
  set_phases(schedule, std::move(launches));
  return schedule;
}

}  // namespace

const SkeletonRules kCudaAttentionRules = {space_of, default_of, objection,
                                           write,    nullptr,    ScheduleId::Attention};

}  // namespace ks
