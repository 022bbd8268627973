// Attention on CUDA. Its two schedules cut one template's work differently. In `attention` a
// block's warps share out a tile of queries. In `decoding` all have the same few queries, and share
// out each tile of keys. That one's own parameters:
//
//   warps   in a block
//   stages  tiles of keys, and of values, in the pipeline

#include <algorithm>

#include "codegen/ir/factors.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/attention.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kRowsOfAnMma = 16;
constexpr int kResultWidth = 4;
// Of a thread: its scores and outputs may take the first number, and all else about the second.
constexpr std::int64_t kMostSumRegisters = 192;
constexpr std::int64_t kOtherRegisters = 64;
constexpr std::int64_t kRegistersOfAProcessor = 1 << 16;

// As a tile holds it.
std::int64_t padded(const AttentionShape& shape, int axis) {
  return std::max<std::int64_t>(round_up_to_power_of_two(shape.size(axis)), 32);
}

// How a block's work is cut.
struct AttentionTiles {
  // FlashAttention-2's: with 32 queries, a warp reads each key and value half as often.
  static AttentionTiles for_queries(const Problem& problem, const Config& config) {
    AttentionTiles tiles{problem, config.at("rows"), config.at("keys")};
    if (problem.target.sm < 80) return tiles;
    if (is_storage(tiles.shape.element) && tiles.rows == 128 &&
        2 * tiles.sum_registers() <= kMostSumRegisters)
      tiles.warp_rows *= 2;
    AttentionTiles deeper = tiles;
    deeper.stages = 2;
    return deeper.resident_blocks() == tiles.resident_blocks() ? deeper : tiles;
  }

  static AttentionTiles for_decoding(const Problem& problem, const Config& config) {
    return {problem, kRowsOfAnMma, config.at("keys"), config.at("warps"), config.at("stages")};
  }

  std::int64_t warps() const { return rows / warp_rows * key_warps; }
  std::int64_t features() const { return padded(shape, shape.feature_axis); }
  std::int64_t outputs() const { return (shape.size(shape.output_axis) + 31) / 32 * 32; }
  std::int64_t sum_registers() const { return warp_rows * (outputs() + keys / key_warps) / kWarp; }

  // In registers, for the whole of its loop.
  bool holds_queries() const {
    return is_storage(shape.element) && warp_rows == kRowsOfAnMma &&
           std::max(features(), outputs()) <= 128;
  }

  // What each thread moves of the larger of a tile of keys and one of values.
  std::int64_t bytes_for_a_thread() const {
    return keys * std::max(features(), padded(shape, shape.output_axis)) * size_of(shape.element) /
           (warps() * kWarp);
  }

  // The warps' softmaxes, and then the results, leave through the same memory.
  std::int64_t shared_bytes() const {
    const std::int64_t queries = rows * features() * size_of(shape.element);
    const std::int64_t values = keys * padded(shape, shape.output_axis) * size_of(shape.element);
    const std::int64_t ring = stages * (keys * features() * size_of(shape.element) + values);
    return std::max({ring + queries - (holds_queries() ? std::min(queries, values) : 0),
                     (key_warps - 1) * (outputs() / 8 + 1) * kWarp * kWidestAccess,
                     warps() * kRowsOfAnMma * (std::min<std::int64_t>(outputs(), 64) + 8) * 4});
  }

  std::int64_t resident_blocks() const {
    const std::int64_t registers =
        sum_registers() + (holds_queries() ? features() / 4 : 0) + kOtherRegisters;
    return std::min(problem.target.blocks_that_fit(shared_bytes()),
                    kRegistersOfAProcessor / (registers * warps() * kWarp));
  }

  const Problem& problem;
  std::int64_t rows = 0, keys = 0, key_warps = 1, stages = 1, warp_rows = kRowsOfAnMma;
  AttentionShape shape{problem};
};

using Cut = AttentionTiles (*)(const Problem&, const Config&);

template <Cut TilesOf>
std::string objection(const Problem& problem, const Config& config) {
  const AttentionTiles tiles = TilesOf(problem, config);
  if (tiles.keys < 16 * tiles.key_warps) return "each warp needs 16 keys";
  return tiles.resident_blocks() > 0 ? "" : "the tiles do not fit in shared memory";
}

// As many as fill the device, while each still has a few tiles.
std::int64_t splits_for(const AttentionTiles& tiles) {
  return choose_key_splits(tiles.problem, {{"rows", tiles.rows}},
                           tiles.resident_blocks() * tiles.problem.target.processors,
                           2 * tiles.keys);
}

template <Cut TilesOf>
Schedule write(KernelWriter& writer, const Config& given, Code& body) {
  const AttentionTiles tiles = TilesOf(writer.problem(), given);
  const AttentionShape& shape = tiles.shape;
  Config config = given;
  config["rows"] = tiles.rows;
  const int chunk = kWidestAccess / size_of(shape.element);
  Schedule schedule =
      write_attention(writer, shape, "attention", {chunk, 2, kResultWidth}, config, body);
  schedule.header = "attention.h";
  const auto block = static_cast<int>(tiles.warps() * kWarp);
  schedule.constants.insert(schedule.constants.end(),
                            {{"kBlock", block},
                             {"kWarpRows", tiles.warp_rows},
                             {"kKeyWarps", tiles.key_warps},
                             {"kStages", tiles.stages},
                             {"kHoldsQueries", tiles.holds_queries()},
                             {"kOperandWidth", chunk},
                             {"kPaddedFeatures", tiles.features()},
                             {"kPaddedOutputs", padded(shape, shape.output_axis)}});
  std::vector<Launch> launches{{.tasks = shape.tiles(config) * config.at("splits"),
                                .threads = block,
                                .shared_bytes = tiles.shared_bytes()}};
  if (config.at("splits") > 1) {
    const Expr packets = ceil_div(Expr(shape.size(shape.output_axis)), kResultWidth);
    launches.push_back({ceil_div(shape.batches() * shape.rows() * packets, block), block});
  }
  set_phases(schedule, std::move(launches));
  return schedule;
}

SearchSpace space_of(const Problem& problem) {
  return {{"rows", powers_of_two(kRowsOfAnMma, 128)},
          {"keys", powers_of_two(16, 128)},
          key_splits(AttentionShape(problem))};
}

Config default_of(const Problem& problem, Variant variant) {
  const AttentionShape shape(problem);
  const ValueDag& values = problem.kernel.values;
  const std::vector<Factor>& operands = shape.attention.operands;
  // Tiles that are computed pass through registers, and so do biases.
  const bool is_copied = variant == Variant::Guarded && problem.target.sm >= 80 &&
                         values[operands[kKey].value].kind == ValueKind::Load &&
                         values[operands[kValue].value].kind == ValueKind::Load;
  const bool is_narrow = shape.size(shape.output_axis) <= 64;
  const bool is_biased = !values.is_constant(operands[kBias].value, 0);
  const bool is_halves = is_storage(shape.element);
  const bool is_large =
      is_halves && is_copied &&
      shape.tiles({{"rows", 128}}).evaluate(problem.sizes) >= problem.target.processors;
  Config config{
      {"rows", std::clamp<std::int64_t>(round_up_to_power_of_two(shape.rows().range().max),
                                        kRowsOfAnMma, is_large ? 128 : 64)},
      {"keys", is_halves && (is_copied || is_narrow) ? 64 : 32}};

  const auto tiles = [&] { return AttentionTiles::for_queries(problem, config); };
  if (is_biased && tiles().sum_registers() == kMostSumRegisters) config["keys"] /= 2;
  while (config["keys"] > 32 && tiles().resident_blocks() * tiles().warps() < 8)
    config["keys"] /= 2;
  while (config["keys"] > 16 && tiles().bytes_for_a_thread() > 128) config["keys"] /= 2;
  while (tiles().resident_blocks() == 0) config[config["keys"] > 16 ? "keys" : "rows"] /= 2;
  // Where the count of queries varies, it may fill the device by itself.
  config["splits"] = shape.rows().range().max <= config["rows"] ? splits_for(tiles()) : 1;
  return config;
}

bool has_few_queries(const Problem& problem, Variant variant) {
  const Expr rows = AttentionShape(problem).rows();
  return (variant == Variant::General ? rows.range().max : rows.evaluate(problem.sizes)) <=
         kRowsOfAnMma;
}

SearchSpace decoding_space(const Problem& problem) {
  return {{"warps", powers_of_two(1, 8)},
          {"keys", powers_of_two(16, 128)},
          {"stages", problem.target.sm >= 80 ? std::vector<std::int64_t>{1, 2, 3, 4}
                                             : std::vector<std::int64_t>{1}},
          key_splits(AttentionShape(problem))};
}

// Two blocks on each multiprocessor, with as many loads in flight as they have room for.
Config decoding_default(const Problem& problem, Variant) {
  Config config{{"warps", 4}, {"keys", 128}, {"stages", problem.target.sm >= 80 ? 3 : 1}};
  const auto tiles = [&] { return AttentionTiles::for_decoding(problem, config); };
  if (tiles().bytes_for_a_thread() > 128) config["keys"] /= 2;
  while (config["stages"] > 1 && tiles().resident_blocks() < 2) --config["stages"];
  while (tiles().resident_blocks() == 0) {
    config["keys"] /= 2;
    config["warps"] /= 2;
  }
  config["splits"] = splits_for(tiles());
  return config;
}

}  // namespace

const ScheduleRules kCudaAttentionRules = {space_of, default_of,
                                           objection<AttentionTiles::for_queries>,
                                           write<AttentionTiles::for_queries>};
const ScheduleRules kCudaDecodingRules = {decoding_space, decoding_default,
                                          objection<AttentionTiles::for_decoding>,
                                          write<AttentionTiles::for_decoding>,

                                          has_few_queries};

}  // namespace ks
