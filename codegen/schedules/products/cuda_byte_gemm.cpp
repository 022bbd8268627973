// A product of two quantised factors on CUDA, whose codes meet on the tensor cores for integers or
// for float8. cuda_tiling.h has its parameters.

#include <algorithm>
#include <climits>

#include "codegen/render/lane_facts.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/cuda_tiling.h"
#include "codegen/schedules/products/normal_form.h"
#include "codegen/schedules/products/quantized_writer.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

// Tensor cores keep only some 13 bits of a sum of float8 products, so no such sum is longer.
constexpr std::int64_t kLongestUnpromotedSum = 128;
constexpr std::int64_t kTurnedWidth = 4;

// One factor, as the tensor cores take it.
struct ByteFactor {
  // Whether it has scales or parameters that pass through the stages. Others wait for the totals.
  bool has_groups() const { return form.group != kWholeK || is_affine; }
  int group_values() const {
    return has_groups() ? 1 + static_cast<int>(form.parameters.size()) : 0;
  }

  QuantizedFactor form;
  bool is_affine = false;  // Its weights are more than its codes, so it needs the other's sums.
};

class ByteProduct {
 public:
  // Nothing, unless both factors are integers or both are float8.
  static std::optional<ByteProduct> of(const Problem& problem) {
    ByteProduct product(problem);
    return product.analyse() ? std::optional(std::move(product)) : std::nullopt;
  }

  SearchSpace space() const {
    const std::int64_t chunk = format_.chunk();
    const bool turns = is_turned(0) || is_turned(1);
    return tile_space(problem_, shape_, {16, 32},
                      powers_of_two((turns ? 8 : 4) * chunk, 8 * chunk));
  }

  const TileFormat& format() const { return format_; }

  Config default_config() const {
    return default_tiles(problem_, Variant::Guarded, shape_, format_, space(),
                         {cost_of(0), cost_of(1)});
  }

  Schedule write(KernelWriter& writer, const Config& config, Code& body) const {
    ProductWriter product(writer, values_, body);
    const Layout rows = write_codes(product, 0, config);
    const Layout columns = write_codes(product, 1, config);
    write_groups(product, 0);
    write_groups(product, 1);
    write_affine_sums(product);
    const Layout results = shape_.results(shape_.rows, shape_.columns, kTileResultWidth);
    product.packets_or_none("scales", whole_scales(product.values()), results);

    const auto is_scaled = [](const ByteFactor& factor) { return factor.form.scale != kNoValue; };
    if (std::ranges::any_of(factors_, is_scaled) || factors_[1].is_affine) {
      write_plain_factors(product, shape_);
    } else {
      product.none();
      product.none();
    }
    product.results(results);
    product.call("byte_gemm", shape_.extents());

    Schedule schedule = tile_schedule(writer, shape_, format_, config, rows, columns);
    schedule.header = "byte_gemm.h";
    schedule.constants.insert(
        schedule.constants.end(),
        {{"kScales", std::ranges::count_if(factors_, is_scaled)},
         {"kColumnsAlike", are_columns_alike(config.at("warp_columns"))},
         {"kColumnsScaled", factors_[1].has_groups() && is_scaled(factors_[1])}});
    return schedule;
  }

 private:
  explicit ByteProduct(const Problem& problem)
      : problem_(problem), shape_(tiled_shape(problem)), values_(problem.kernel.values) {}

  const FactorLines& lines(int side) const { return side == 0 ? shape_.rows : shape_.columns; }
  DType code_type(int side) const { return values_[factors_[side].form.codes].dtype; }
  bool is_widened() const { return format_.element_bytes > 1; }
  bool is_turned(int side) const { return !lines(side).along_k && !is_widened(); }

  bool is_copied(int side) const {
    return !is_widened() && lines(side).along_k && lines(side).factor.checks.empty() &&
           can_copy(problem_, Variant::Guarded, values_, factors_[side].form.codes,
                    shape_.along(lines(side), format_.chunk()));
  }

  // About how many instructions bring a code into its tile.
  double cost_of(int side) const {
    if (is_copied(side)) return 0;
    if (is_widened()) return 4;
    const bool is_unpacked = values_[factors_[side].form.codes].kind != ValueKind::Load;
    return is_unpacked && is_turned(side) ? 5 : 1;
  }

  bool analyse() {
    if (!analyse_side(0) || !analyse_side(1) ||
        is_storage(code_type(0)) != is_storage(code_type(1)))
      return false;
    const bool floats = is_storage(code_type(0));
    format_ = {.element_bytes = floats && problem_.target.sm < 89 ? 2 : 1,
               .group_values = {factors_[0].group_values(), factors_[1].group_values()}};
    const bool has_groups = factors_[0].has_groups() || factors_[1].has_groups();
    if (is_integer(shape_.accumulator))
      return factors_[0].form.scale == kNoValue && factors_[1].form.scale == kNoValue &&
             !has_groups;

    const bool may_wrap = shape_.size_k.range().max > INT_MAX / (UCHAR_MAX * UCHAR_MAX);
    if (!has_groups && (floats ? is_widened() : !may_wrap)) return true;
    format_.group = static_cast<int>(
        std::min({factors_[0].form.group, factors_[1].form.group, kLongestUnpromotedSum}));
    return format_.group >= (floats ? 32 : 16);
  }

  bool analyse_side(int side) {
    std::optional<QuantizedFactor> form = analyse_factor(values_, shape_, lines(side));
    if (!form) return false;
    ByteFactor& factor = factors_[side] = {*form};
    if (is_storage(code_type(side)))
      return code_type(side) != DType::Float8E8M0 && form->zero_point == 0 &&
             form->weight_is_level();
    form->codes = factor.form.codes = narrowed(values_, form->codes);
    if (make_bytes(values_, factor.form)) return true;
    factor = {.form = *form, .is_affine = true};
    const ValueId any = form->weight_arguments[0];
    return side == 1 && weighted_sum(values_, *form, any, any);
  }

  // Whether each run of so many columns has the same groups.
  bool are_columns_alike(std::int64_t count) const {
    Kernel scope{
        .shape = problem_.kernel.shape, .buffers = problem_.kernel.buffers, .values = values_};
    for (const ValueId id : factors_[1].form.scale_work()) scope.stores.push_back({.value = id});
    const LaneFacts facts(scope, shape_.across(shape_.columns, static_cast<int>(count)));
    return std::ranges::all_of(scope.stores,
                               [&](const Write& root) { return facts[root.value].uniform; });
  }

  Layout write_codes(ProductWriter& product, int side, const Config& config) const {
    const std::string_view name = side == 0 ? "rows" : "columns";
    const ValueId codes = factors_[side].form.codes;
    const std::vector<int>& checks = lines(side).factor.checks;
    if (is_copied(side)) {
      Layout layout = shape_.along(lines(side), format_.chunk());
      product.packets_or_addresses(name, codes, layout, checks);
      return layout;
    }
    Layout layout = shape_.as_stored(
        lines(side),
        is_turned(side) ? kTurnedWidth : packet_width(format_, lines(side), name, config));
    product.define(name, "auto at",
                   product.statements({codes}, layout, checks, is_widened() ? "widened" : ""));
    return layout;
  }

  void write_groups(ProductWriter& product, int side) const {
    if (!factors_[side].has_groups()) return product.none();
    const std::vector<ValueId> group =
        group_values(product.values(), factors_[side].form, shape_.accumulator);
    product.define(side == 0 ? "row_groups" : "column_groups", "auto at",
                   product.statements(group, shape_.along(lines(side), 1), {}, "group_of"));
  }

  void write_affine_sums(ProductWriter& product) const {
    if (!factors_[1].is_affine) return product.none();
    ValueDag& values = product.values();
    const ValueId dot = values.argument(shape_.accumulator);
    const ValueId inputs = values.argument(shape_.accumulator);
    write_weight(product, factors_[1].form,
                 weighted_sum(values, factors_[1].form, dot, inputs).value(), {dot, inputs},
                 shape_.along(shape_.columns, kTileResultWidth));
  }

  // The product of the scales that hold for all of K. Integers have none.
  ValueId whole_scales(ValueDag& values) const {
    if (is_integer(shape_.accumulator)) return kNoValue;
    ValueId scales = values.integer(shape_.accumulator, 1);
    for (const ByteFactor& factor : factors_) {
      if (!factor.has_groups())
        scales =
            values.map(Op::Mul, {scales, group_values(values, factor.form, shape_.accumulator)[0]});
    }
    return scales;
  }

  const Problem& problem_;
  ProductShape shape_;
  ValueDag values_;
  std::array<ByteFactor, 2> factors_;  // The rows and the columns.
  TileFormat format_;
};

bool applies(const Problem& problem, Variant variant) {
  const Contraction& product = problem.kernel.product.value();
  const bool may_have_codes = is_integer(accumulator_of(problem.kernel)) ||
                              (product.left.dequantized && product.rights[0].factor.dequantized);
  return variant == Variant::Guarded && may_have_codes &&
         !are_few(gemv_shape(problem).rows.count, problem, variant) && ByteProduct::of(problem);
}

SearchSpace space_of(const Problem& problem) { return ByteProduct::of(problem).value().space(); }

// Most of the space fails the first test, which needs no analysis.
std::string objection(const Problem& problem, const Config& config) {
  if (std::string objection = objection_to_warps(config); !objection.empty()) return objection;
  return objection_to_tiles(problem.target, ByteProduct::of(problem).value().format(), config);
}

Config default_of(const Problem& problem, Variant) {
  return ByteProduct::of(problem).value().default_config();
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  return ByteProduct::of(writer.problem()).value().write(writer, config, body);
}

}  // namespace

const ScheduleRules kCudaByteGemmRules = {space_of, default_of, objection, write, applies};

}  // namespace ks
