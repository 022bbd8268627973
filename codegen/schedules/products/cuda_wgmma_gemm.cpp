// The gemm for sm_90, on wgmma and TMA. It has not passed on a real card, so it must never be a
// default: only a search, which checks it on the device, may choose it. Its parameters:
//
//   rows, columns  of a block's tiles, each 128 bytes deep
//   stages         tiles of each factor that are on their way at once
//   producers      warpgroups that take turns to compute a factor that TMA cannot copy
//   width          lanes in a packet of a dequantised factor
//   splits         tiles that share K, at the cost of a second launch

#include <fmt/core.h>

#include <algorithm>

#include "codegen/render/lane_facts.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/cuda_tiling.h"
#include "codegen/schedules/products/mapped_factor.h"
#include "codegen/schedules/products/parts.h"
#include "codegen/schedules/products/prologue.h"
#include "codegen/schedules/products/quantized_writer.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/tile_dequantizer.h"

namespace ks {
namespace {

constexpr std::int64_t kWarpgroup = 4 * kWarp;
constexpr int kPanelLines = 64;
constexpr int kStripBytes = TensorMap<Expr>::kRowBytes;
constexpr int kHalvesInAChunk = kWidestAccess / 2;
constexpr std::int64_t kMostSumsInAThread = 128;
constexpr std::int64_t kWarpBufferBytes = 16 * (32 + 8) * 4;  // For the epilogue.
constexpr std::int64_t kShortestSplit = 4;                    // In stages.

std::int64_t consumers_of(const Config& config) { return config.at("rows") > kPanelLines ? 2 : 1; }

std::int64_t sums_in_a_thread(const Config& config) {
  return config.at("rows") * config.at("columns") / (consumers_of(config) * kWarpgroup);
}

std::int64_t ring_bytes(const Config& config) {
  constexpr std::int64_t kAlignment = 1024;
  constexpr std::int64_t kBarrierBytes = 16;
  const std::int64_t stage = (config.at("rows") + config.at("columns")) * kStripBytes;
  return kAlignment + config.at("stages") * (stage + kBarrierBytes) +
         consumers_of(config) * kWarpgroup / kWarp * kWarpBufferBytes;
}

std::string objection_to_ring(const Problem& problem, const Config& config) {
  if (sums_in_a_thread(config) > kMostSumsInAThread)
    return "the tile needs more registers than there are";
  // ptxas wants the registers that a thread starts with to hold the sums of one wgmma, and more.
  if (config.at("producers") + consumers_of(config) == 4 && config.at("columns") == 256)
    return "the warpgroups start with too few registers for so many columns";
  const bool fits = problem.target.blocks_that_fit(ring_bytes(config)) > 0;
  return fits ? "" : "the stages do not fit in shared memory";
}

class WgmmaProduct {
 public:
  // Nothing, unless TMA can copy a factor of a half type, or both factors' float8 codes.
  static std::optional<WgmmaProduct> of(const Problem& problem) {
    WgmmaProduct product(problem);
    const bool suits = product.analyse_float8() || product.analyse_halves();
    return suits ? std::optional(std::move(product)) : std::nullopt;
  }

  SearchSpace space() const {
    // Promotion takes a second set of sums.
    const std::vector<std::int64_t> lines = powers_of_two(kPanelLines, is_float8() ? 128 : 256);
    const bool dequantizes = is_dequantized(0) || is_dequantized(1);
    const std::int64_t most_splits = shape_.size_k.range().max / (kShortestSplit * size_k());
    return {{"rows", lines},
            {"columns", lines},
            {"stages", {2, 3, 4, 5, 6, 8}},
            {"producers", powers_of_two(1, computes() ? 2 : 1)},
            {"width", powers_of_two(kHalvesInAChunk, (dequantizes ? 4 : 1) * kHalvesInAChunk)},
            {"splits", powers_of_two(1, std::clamp<std::int64_t>(most_splits, 1, 8))}};
  }

  Config default_config() const {
    Config config;
    for (const auto& [name, values] : space()) config[name] = values.back();
    const std::int64_t most_splits = std::exchange(config["splits"], 1);
    const auto tiles_now = [&] { return tiles(config).evaluate(problem_.sizes); };
    for (const int side : {0, 1}) {
      std::int64_t& tile = config[name_of_side(side)];
      while (tile > kPanelLines && tile / 2 >= lines(side).count.evaluate(problem_.sizes))
        tile /= 2;
    }
    // A computed factor's side is the shorter, so that each of its elements meets more of the
    // other.
    std::int64_t& shorter = config[name_of_side(is_mapped_[1] ? 0 : 1)];
    std::int64_t& longer = config[name_of_side(is_mapped_[1] ? 1 : 0)];
    while (sums_in_a_thread(config) > kMostSumsInAThread ||
           (2 * tiles_now() <= problem_.target.processors && shorter + longer > 2 * kPanelLines)) {
      (shorter >= longer ? shorter : longer) /= 2;
    }
    const bool has_spare_registers = is_one_part(problem_.kernel) && config["columns"] < 256;
    if (sums_in_a_thread(config) == kMostSumsInAThread && !has_spare_registers)
      config["producers"] = 1;
    const std::int64_t stages_of_k = ceil_div(shape_.size_k, size_k()).evaluate(problem_.sizes);
    while (config["splits"] < std::min(most_splits, stages_of_k / (2 * kShortestSplit)) &&
           2 * tiles_now() <= problem_.target.processors) {
      config["splits"] *= 2;
    }
    for (config["stages"] = 6; !objection_to_ring(problem_, config).empty();) --config["stages"];
    return config;
  }

  Schedule write(KernelWriter& writer, const Config& config, Code& body) const {
    ProductWriter product(writer, values_, body);
    const Layout rows = write_factor(writer, product, 0, config);
    const Layout columns = write_factor(writer, product, 1, config);
    const Layout results = shape_.results(shape_.rows, shape_.columns, kTileResultWidth);
    if (is_float8()) write_scales(product, results);
    product.results(results);
    product.call(is_float8() ? "float8_wgmma_gemm" : "wgmma_gemm", shape_.extents());

    const auto block =
        static_cast<int>((config.at("producers") + consumers_of(config)) * kWarpgroup);
    const auto [for_producers, for_consumers] = share_registers(writer, config);
    const std::int64_t splits = config.at("splits");
    Schedule schedule{.header = "wgmma_gemm.h",
                      .width = kTileResultWidth,
                      .constants = {{"kTail", results.has_tail()},
                                    {"kBlock", block},
                                    {"kBlocks", problem_.target.processors},
                                    {"kIsPart", writer.is_at_a_part()},
                                    {"kProducers", config.at("producers")},
                                    {"kConsumers", consumers_of(config)},
                                    {"kProducerRegisters", for_producers},
                                    {"kConsumerRegisters", for_consumers},
                                    {"kRows", config.at("rows")},
                                    {"kColumns", config.at("columns")},
                                    {"kSizeK", size_k()},
                                    {"kRaggedK", mod(shape_.size_k, size_k()) != 0},
                                    {"kStages", config.at("stages")},
                                    {"kWarpBufferBytes", kWarpBufferBytes},
                                    {"kSplits", splits},
                                    {"kRowsAlongK", shape_.rows.along_k},
                                    {"kRowWidth", rows.width},
                                    {"kRowTail", rows.has_tail()},
                                    {"kColumnsAlongK", shape_.columns.along_k},
                                    {"kColumnWidth", columns.width},
                                    {"kColumnTail", columns.has_tail()}},
                      .resident_blocks = 1};
    if (is_float8()) {
      schedule.constants.emplace_back("kScales", scaled_factors());
      schedule.constants.emplace_back("kColumnsAlike", are_columns_alike(config.at("columns")));
    }
    writer.note_magnitude(tiles(config));
    std::vector<Launch> launches{{.tasks = min(tiles(config), problem_.target.processors),
                                  .threads = block,
                                  .shared_bytes = ring_bytes(config)}};
    if (splits > 1) {
      const Expr packets = results.lines * results.packets_per_line();
      writer.note_magnitude(packets * kTileResultWidth * splits);
      schedule.scratch_bytes = packets * kTileResultWidth * splits * size_of(shape_.accumulator);
      launches.push_back({ceil_div(packets, block), block});
    }
    set_phases(schedule, std::move(launches));
    return schedule;
  }

 private:
  explicit WgmmaProduct(const Problem& problem)
      : problem_(problem), shape_(tiled_shape(problem)), values_(problem.kernel.values) {}

  static const char* name_of_side(int side) { return side == 0 ? "rows" : "columns"; }
  const FactorLines& lines(int side) const { return side == 0 ? shape_.rows : shape_.columns; }
  DType half_type() const { return problem_.kernel.product.value().narrowest; }
  bool is_float8() const { return !float8_.empty(); }
  bool computes() const { return !is_mapped_[0] || !is_mapped_[1]; }
  bool is_dequantized(int side) const {
    return !is_mapped_[side] && lines(side).factor.dequantized;
  }
  int size_k() const { return is_float8() ? kStripBytes : kStripBytes / 2; }
  ValueId stored(int side) const {
    return is_float8() ? float8_[side].codes : lines(side).factor.value;
  }

  Expr tiles(const Config& config) const {
    return shape_.batches() * ceil_div(shape_.rows.count, config.at("rows")) *
           ceil_div(shape_.columns.count, config.at("columns")) * config.at("splits");
  }

  bool can_map(int side, ValueId value) const {
    KernelWriter trial(problem_, Variant::Guarded);
    return map_factor(trial, values_[value], shape_, lines(side)).has_value();
  }

  // wgmma takes float8 only along K, and a stage has one scale in each line.
  bool analyse_float8() {
    if (!shape_.rows.factor.dequantized || !shape_.columns.factor.dequantized) return false;
    std::vector<QuantizedFactor> forms;
    for (const int side : {0, 1}) {
      std::optional<QuantizedFactor> form = analyse_factor(values_, shape_, lines(side));
      if (!form) return false;
      const DType type = values_[form->codes].dtype;
      if ((type != DType::Float8E4M3 && type != DType::Float8E5M2) || form->zero_point != 0 ||
          !form->weight_is_level() || form->group < kStripBytes || !lines(side).along_k ||
          !can_map(side, form->codes)) {
        return false;
      }
      forms.push_back(std::move(*form));
    }
    float8_ = std::move(forms);
    is_mapped_ = {true, true};
    return true;
  }

  bool analyse_halves() {
    if (half_type() != DType::Float16 && half_type() != DType::BFloat16) return false;
    for (const int side : {0, 1})
      is_mapped_[side] = values_[stored(side)].dtype == half_type() && can_map(side, stored(side));
    // A first launch then leaves the left factor in scratch memory, and this config serves the
    // rest.
    if (has_prologue(problem_.kernel)) is_mapped_[0] = true;
    return is_mapped_[0] || is_mapped_[1];
  }

  // What each producer's and each consumer's threads have, if the shares that they start with are
  // not enough. Among other parts, the block may be launched with other shares.
  std::pair<int, int> share_registers(const KernelWriter& writer, const Config& config) const {
    const std::int64_t sums = sums_in_a_thread(config) * (is_float8() ? 2 : 1);
    if (writer.is_at_a_part() || consumers_of(config) == 1 || sums < kMostSumsInAThread) return {};
    if (config.at("producers") == 2) return {88, 168};
    return computes() ? std::pair(120, 192) : std::pair(40, 232);
  }

  Layout write_factor(KernelWriter& writer, ProductWriter& product, int side,
                      const Config& config) const {
    const FactorLines& own = lines(side);
    Layout layout = shape_.as_stored(
        own, is_dequantized(side) ? static_cast<int>(config.at("width")) : kHalvesInAChunk);
    if (is_mapped_[side]) {
      const Value& load = values_[stored(side)];
      auto [buffer, map, is_batched] = map_factor(writer, load, shape_, own).value();
      map.box_rows = own.along_k ? static_cast<int>(config.at(name_of_side(side))) : size_k();
      product.value(name_of_side(side),
                    fmt::format("Mapped<{}, {}>{{&{}}}", name_of(load.dtype), is_batched,
                                writer.tensor_map(buffer, std::move(map))));
    } else {
      const TileDequantizer dequantizer(product.values(), shape_, own, half_type());
      product.define(
          name_of_side(side), "auto at",
          product.statements(dequantizer.roots, layout, own.factor.checks, dequantizer.wrapper));
    }
    return layout;
  }

  std::int64_t scaled_factors() const {
    return std::ranges::count_if(
        float8_, [](const QuantizedFactor& form) { return form.scale != kNoValue; });
  }

  // A scale that changes along K meets each stage's sums, and any other meets the totals.
  void write_scales(ProductWriter& product, const Layout& results) const {
    ValueDag& values = product.values();
    const ValueId one = values.integer(shape_.accumulator, 1);
    ValueId whole = one;
    for (const int side : {0, 1}) {
      ValueId scale = group_values(values, float8_[side], shape_.accumulator)[0];
      if (float8_[side].group == kWholeK)
        whole = values.map(Op::Mul, {whole, std::exchange(scale, one)});
      product.packets(side == 0 ? "row_scales" : "column_scales", scale,
                      shape_.along(lines(side), 1));
    }
    product.packets("scales", whole, results);
    if (scaled_factors() > 0) return write_plain_factors(product, shape_);
    product.none();
    product.none();
  }

  // Whether each run of so many columns has the same scale in a stage.
  bool are_columns_alike(std::int64_t count) const {
    const QuantizedFactor& form = float8_[1];
    if (form.group == kWholeK || form.scale == kNoValue) return true;
    const Kernel scope{.shape = problem_.kernel.shape,
                       .buffers = problem_.kernel.buffers,
                       .values = values_,
                       .stores = {{.value = form.scale}}};
    return LaneFacts(scope, shape_.across(shape_.columns, static_cast<int>(count)))[form.scale]
        .uniform;
  }

  const Problem& problem_;
  ProductShape shape_;
  ValueDag values_;
  std::array<bool, 2> is_mapped_{};      // The rows and the columns,
  std::vector<QuantizedFactor> float8_;  // and the same, if they are multiplied as float8.
};

bool suits_wgmma(const Problem& problem, Variant variant) {
  const Target& target = problem.target;
  return target.sm == 90 && !target.serves_later_gpus && variant == Variant::Guarded &&
         accumulator_of(problem.kernel) == DType::Float32 &&
         !are_few(gemv_shape(problem).rows.count, problem, variant) && WgmmaProduct::of(problem);
}

}  // namespace

const ScheduleRules kCudaWgmmaGemmRules = {
    .search_space =
        [](const Problem& problem) { return WgmmaProduct::of(problem).value().space(); },
    .default_config = [](const Problem& problem,
                         Variant) { return WgmmaProduct::of(problem).value().default_config(); },
    .objection_to = objection_to_ring,
    .write =
        [](KernelWriter& writer, const Config& config, Code& body) {
          return WgmmaProduct::of(writer.problem()).value().write(writer, config, body);
        },
    .applies = suits_wgmma};

}  // namespace ks
