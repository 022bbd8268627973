#include "codegen/schedules/products/code_tile.h"

#include <algorithm>
#include <numeric>

#include "codegen/render/lane_facts.h"
#include "codegen/schedules/products/normal_form.h"
#include "codegen/schedules/products/repetition.h"

namespace ks {
namespace {

constexpr std::int64_t kLongestStep = 512;
constexpr std::int64_t kMostSlabs = 8;
constexpr std::int64_t kLongestUnitOfAnyK = 32;  // A longer one would turn real sizes away.
constexpr int kLanesOnCuda = 4;
constexpr int kCodeBytesOnCuda = 64;  // In a thread's step.

void cut_into_slabs(const Problem& problem, CodeTile& tile, const Repetition& along_k) {
  const auto count_in = [](const Expr& size, std::int64_t length) {
    const bool fits = size.is_constant() && length > 0 && size.constant() % length == 0 &&
                      size.constant() / length <= kMostSlabs;
    return fits ? static_cast<int>(size.constant() / length) : 1;
  };
  const FactorLines& lines = tile.shape.columns;
  tile.k_slabs = count_in(tile.shape.size_k, along_k.slab);
  if (tile.k_slabs == 1 && lines.axes.size() == 1) {
    const Repetition across =
        repetition_along(lines.axes[0], tile.values, {tile.matrix.codes}, problem, kMostSlabs);
    tile.column_slabs = count_in(lines.count, across.slab);
    tile.adjacent_columns =
        tile.column_slabs == 1 && across.period > 1 && mod(lines.count, across.period) == 0;
    if (tile.adjacent_columns) tile.column_slabs = static_cast<int>(across.period);
  }
  tile.columns = floor_div(lines.count, tile.column_slabs);
  tile.size_k = floor_div(tile.shape.size_k, tile.k_slabs);
}

// As many codes as take a register to store, or on CUDA a few loads.
std::int64_t wanted_step(const Problem& problem, const CodeTile& tile) {
  const Range range = tile.values[tile.matrix.codes].integers.value_or(Range{0, 255});
  const std::int64_t count = range.max - range.min + 1;
  const bool cuda = problem.target.is_cuda();
  const int in_a_byte = count > 64 ? 1 : count > 8 || cuda ? 2 : count > 2 ? 4 : 8;
  const int bytes = cuda ? kCodeBytesOnCuda : problem.target.register_bytes;
  // A step of integers ends in as much work as a few packets of them take.
  const int least = tile.vectors && !cuda ? 4 * bytes : 0;
  return std::max(std::max(bytes * in_a_byte, least) / tile.slabs(), 4 * tile.lanes);
}

bool choose_step(const Problem& problem, CodeTile& tile, std::int64_t period, std::int64_t wanted) {
  const std::int64_t size_k = tile.size_k.evaluate(problem.sizes);
  if (size_k < period || size_k % period != 0) return false;
  const std::int64_t group =
      std::min(tile.matrix.group, tile.vectors ? tile.vectors->group : kWholeK);
  std::int64_t step = period;
  while (2 * step <= std::min(wanted, size_k)) step *= 2;
  if (step > kLongestStep) return false;

  const std::int64_t longest_unit =
      tile.size_k.is_constant() ? step : std::max(kLongestUnitOfAnyK, group % kWholeK);
  std::int64_t unit = period;
  while (2 * unit <= std::min(step, longest_unit) && size_k % (2 * unit) == 0) unit *= 2;
  tile.step = static_cast<int>(step);
  tile.unit = static_cast<int>(unit);
  tile.group = static_cast<int>(group == kWholeK ? step : std::gcd(group, unit));
  return tile.group % 4 == 0 || group == kWholeK;
}

// Whether the codes lie the same way in every step, but for what all of its lanes share.
bool is_regular(const CodeTile& tile) {
  const Kernel kernel = tile.scope({tile.matrix.codes});
  const LaneFacts facts(kernel, tile.whole_step(0));
  return std::ranges::all_of(kernel.live_values(), [&](ValueId id) {
    const ValueKind kind = kernel.values[id].kind;
    const LaneFact& fact = facts[id];
    return kind == ValueKind::Map || fact.uniform || fact.is_constant() ||
           (kind == ValueKind::Load && fact.spread);
  });
}

// x86 multiplies unsigned bytes by signed ones.
void make_unsigned(ValueDag& values, QuantizedFactor& factor) {
  constexpr std::int64_t kBias = 128;
  const ValueId bytes = values.convert(Op::Cast, factor.codes, DType::UInt8);
  factor.codes = values.map(Op::Xor, {bytes, values.integer(DType::UInt8, kBias)});
  factor.zero_point = factor.zero_point.value() + kBias;
}

}  // namespace

std::optional<CodeTile> CodeTile::plan(const Problem& problem, Guards& guards,
                                       bool integer_inputs) {
  const ProductShape shape = gemv_shape(problem);
  const bool are_integers = is_integer(shape.accumulator);
  if (!shape.columns.along_k || (!shape.columns.factor.dequantized && !are_integers) ||
      (integer_inputs ? !shape.rows.factor.dequantized && !are_integers : are_integers)) {
    return std::nullopt;
  }
  CodeTile tile{.shape = shape, .values = problem.kernel.values};
  const std::optional<QuantizedFactor> matrix = analyse_factor(tile.values, shape, shape.columns);
  if (!matrix) return std::nullopt;
  tile.matrix = *matrix;
  tile.matrix.codes = narrowed(tile.values, matrix->codes);
  if (integer_inputs) {
    tile.vectors = analyse_factor(tile.values, shape, shape.rows);
    const ValueId any = matrix->weight_arguments[0];
    if (!tile.vectors || !make_bytes(tile.values, *tile.vectors) ||
        !weighted_sum(tile.values, *matrix, any, any)) {
      return std::nullopt;
    }
    const auto is_signed = [&](ValueId id) { return tile.values[id].dtype == DType::Int8; };
    if (!problem.target.is_cuda() && is_signed(tile.matrix.codes) && is_signed(tile.vectors->codes))
      make_unsigned(tile.values, tile.matrix);
  }
  tile.lanes = problem.target.is_cuda() ? kLanesOnCuda : gemv_lanes(problem);

  const auto along_k = [&](const std::vector<ValueId>& roots) {
    return repetition_along(shape.k_axis, tile.values, roots, problem, kLongestStep);
  };
  const Repetition codes = along_k({tile.matrix.codes});
  cut_into_slabs(problem, tile, codes);
  const auto take = [&](std::int64_t period, std::int64_t wanted) {
    Guards tried = guards;
    if (!choose_step(problem, tile, period, wanted) || !tried.divides(tile.unit, tile.size_k) ||
        !tried.at_most(tile.step - tile.size_k, 0) || !is_regular(tile)) {
      return false;
    }
    guards = std::move(tried);
    return true;
  };
  // Scale work is quickest at fixed places too, if that does not make a step much longer.
  const std::int64_t both = std::lcm(codes.period, along_k(tile.matrix.scale_work()).period);
  const std::int64_t wanted = wanted_step(problem, tile);
  if (both > codes.period && both <= wanted && take(both, wanted)) return tile;
  for (std::int64_t shorter = wanted; shorter >= std::int64_t{2} * tile.lanes; shorter /= 2) {
    if (take(codes.period, shorter)) return tile;
  }
  return std::nullopt;
}

Layout CodeTile::layout(int slab, std::vector<int> positions) const {
  Layout result = shape.along(shape.columns, static_cast<int>(positions.size()));
  result.positions = std::move(positions);
  const Expr starts =
      size_k.is_constant() ? floor_div(size_k - step, unit) + 1 : ceil_div(size_k, unit);
  result.axes[shape.k_axis] = Expr::variable(AtomKind::Loop, kPacket, starts) * unit +
                              Expr::variable(AtomKind::Lane, 0, step) + size_k * (slab % k_slabs);
  if (column_slabs > 1) {
    const Expr line = Expr::variable(AtomKind::Loop, kLine, columns);
    result.axes[shape.columns.axes[0]] =
        adjacent_columns ? line * column_slabs + slab : line + columns * slab;
  }
  return result;
}

Layout CodeTile::whole_step(int slab) const {
  std::vector<int> positions(step);
  std::iota(positions.begin(), positions.end(), 0);
  return layout(slab, std::move(positions));
}

Layout CodeTile::groups(int slab) const {
  std::vector<int> positions;
  for (int first = 0; first < step; first += group) positions.push_back(first);
  Layout result = layout(slab, std::move(positions));
  result.is_per_group = true;
  return result;
}

Kernel CodeTile::scope(const std::vector<ValueId>& roots) const {
  Kernel kernel{.shape = shape.kernel->shape, .buffers = shape.kernel->buffers, .values = values};
  for (const ValueId root : roots) kernel.stores.push_back({.value = root});
  // Checks keep their numbers, which are those of their faults.
  kernel.checks.assign(shape.kernel->checks.size(), {roots.front()});
  for (const int check : shape.columns.factor.checks)
    kernel.checks[check] = shape.kernel->checks[check];
  return kernel;
}

}  // namespace ks
