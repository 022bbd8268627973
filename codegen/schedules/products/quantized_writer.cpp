#include "codegen/schedules/products/quantized_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "codegen/render/functor_writer.h"

namespace ks {
namespace {

// As in the templates. A scale that overflows by this would have made some weight infinite.
constexpr std::int64_t kHeadroom = 512;
constexpr std::int64_t kLevelsInTwoRegisters = 32;

// The sum of a product and another value, with one rounding.
ValueId contracted(ValueDag& values, ValueId id) {
  const Value sum = values[id];
  if (sum.kind != ValueKind::Map || !is_floating(sum.dtype)) return id;
  const ValueId remade = values.remake(id, [&](ValueId each) { return contracted(values, each); });
  const std::vector<ValueId> terms = values[remade].operands;
  if (sum.op != Op::Add && sum.op != Op::Sub) return remade;
  for (const int side : {0, 1}) {
    Value product = values[terms[side]];
    if (product.kind != ValueKind::Map || product.op != Op::Mul) continue;
    product.operands.push_back(terms[1 - side]);
    ValueId& subtracted = product.operands[side == 0 ? 2 : 0];
    if (sum.op == Op::Sub) subtracted = values.map(Op::Neg, {subtracted});
    return values.map(Op::Fma, std::move(product.operands));
  }
  return remade;
}

bool starts_run(const std::vector<CodePacket>& packets, std::size_t i) {
  return i == 0 || i == packets.size() || packets[i - 1].groups != packets[i].groups;
}

class StepWriter {
 public:
  StepWriter(KernelWriter& writer, const CodeTile& tile, const Kernel& scope, ValueId codes,
             std::vector<ValueId> group)
      : writer_(writer), tile_(tile), scope_(scope), codes_(codes), group_(std::move(group)) {}

  void write_slab(int slab, const std::vector<CodePacket>& packets, Code& code) const {
    write_groups(slab, code);
    code.line(fmt::format("const auto at = lanes_at<{}>(step);", 4 * tile_.lanes));
    std::deque<LaneFacts> facts;
    std::deque<FunctorWriter> functors;
    for (std::size_t i = 0; i < packets.size(); ++i) {
      // Padding repeats a real code, and meets an input of zero.
      std::vector<int> positions = packets[i].positions;
      for (std::size_t lane = 1; lane < positions.size(); ++lane) {
        if (positions[lane] < 0) positions[lane] = positions[lane - 1];
      }
      facts.emplace_back(scope_, tile_.layout(slab, std::move(positions)));
      FunctorWriter& functor = functors.emplace_back(writer_, facts.back(), false);
      if (i > 0) functor.follow(functors[i - 1]);
      functor.write({.checks = tile_.shape.columns.factor.checks});
      const std::string bytes = functor.packet(codes_);
      code.append(functor.code());
      const std::vector<int>& groups = packets[i].groups;
      code.line(fmt::format("sink(CodesAt<{}, {}, {}, {}, {}>{{}}, spread<{}>(groups), {});", slab,
                            i, starts_run(packets, i), starts_run(packets, i + 1),
                            std::ranges::count(groups, groups[0]) == std::ssize(groups),
                            fmt::join(groups, ", "), bytes));
    }
  }

 private:
  void write_groups(int slab, Code& code) const {
    Kernel scope = scope_;
    scope.checks.clear();
    scope.stores.clear();
    for (const ValueId id : group_) scope.stores.push_back({.value = id});
    const LaneFacts facts(scope, tile_.groups(slab));
    FunctorWriter functor(writer_, facts, false);
    std::vector<std::string> names;
    for (const ValueId id : group_) names.push_back(functor.packet(id));
    functor.code().line(fmt::format("return group_of({});", fmt::join(names, ", ")));
    code.block("const auto groups = [&](auto at) KS_LAMBDA {", functor.code(),
               fmt::format("}}(lanes_at<{}>(step));", facts.layout().width));
  }

  KernelWriter& writer_;
  const CodeTile& tile_;
  const Kernel& scope_;
  ValueId codes_;
  std::vector<ValueId> group_;
};

void write_vectors(ProductWriter& product, const CodeTile& tile) {
  const ProductShape& shape = tile.shape;
  const Layout layout = shape.along(shape.rows, vector_width(tile));
  const std::vector<int>& checks = shape.rows.factor.checks;
  if (!tile.vectors) {
    product.packets("vectors", product.cast(shape.rows.factor.value, shape.accumulator), layout,
                    checks);
    return product.none();
  }
  product.packets("vectors", tile.vectors->codes, layout, checks);
  product.packets_or_none("vector_scales", tile.vectors->scale, shape.along(shape.rows, 1));
}

void write_levels_and_weight(ProductWriter& product, const CodeTile& tile,
                             const LevelTable& levels) {
  const QuantizedFactor& matrix = tile.matrix;
  const Layout layout = tile.shape.along(tile.shape.columns, tile.lanes);
  ValueDag& values = product.values();
  if (levels.entries == 0) {
    product.none();
  } else {
    product.function("level", matrix.level, {{matrix.code, "code"}},
                     tile.shape.along(tile.shape.columns, 1), "const auto& code");
  }
  if (!tile.vectors)
    return write_weight(product, matrix, matrix.weight, {matrix.weight_arguments[0]}, layout);
  const ValueId dot = values.argument(tile.shape.accumulator);
  const ValueId inputs = values.argument(tile.shape.accumulator);
  write_weight(product, matrix, weighted_sum(values, matrix, dot, inputs).value(), {dot, inputs},
               layout);
}

}  // namespace

LevelTable choose_levels(const Target& target, const std::optional<Range>& codes,
                         std::optional<std::int64_t> zero_point) {
  if (!codes && zero_point) return {};
  const std::int64_t first = codes ? std::min<std::int64_t>(codes->min, 0) : 0;
  const LevelTable table{codes ? codes->max - first + 1 : 256, first};
  // One permutation of AVX-512 does the work of a mask, a conversion and a subtraction.
  const bool permutes = !target.is_cuda() && target.register_bytes == 64 && first == 0 &&
                        table.entries <= kLevelsInTwoRegisters;
  return zero_point && !permutes ? LevelTable{0, *zero_point} : table;
}

std::vector<ValueId> group_values(ValueDag& values, const QuantizedFactor& factor, DType real) {
  std::vector<ValueId> group = factor.parameters;
  ValueId scale = factor.scale == kNoValue ? values.integer(real, 1) : factor.scale;
  if (factor.scale != kNoValue && is_floating(real))
    scale = values.map(Op::Mul, {scale, values.integer(real, kHeadroom)});
  group.insert(group.begin(), scale);
  return group;
}

void write_weight(ProductWriter& product, const QuantizedFactor& factor, ValueId weight,
                  const std::vector<ValueId>& arguments, const Layout& layout) {
  std::vector<std::pair<ValueId, std::string>> given;
  std::string parameters = "const auto& group";
  for (const ValueId id : arguments) {
    given.emplace_back(id, fmt::format("a{}", given.size()));
    parameters += ", const auto& " + given.back().second;
  }
  for (std::size_t i = 1; i < factor.weight_arguments.size(); ++i)
    given.emplace_back(factor.weight_arguments[i], fmt::format("group.values[{}]", i));
  if (product.target().has_fma()) weight = contracted(product.values(), weight);
  product.function("weight", weight, given, layout, parameters);
}

void write_plain_factors(ProductWriter& product, const ProductShape& shape) {
  for (const FactorLines* lines : {&shape.rows, &shape.columns}) {
    product.packets(lines == &shape.rows ? "plain_rows" : "plain_columns",
                    product.cast(lines->factor.value, shape.accumulator), shape.along(*lines, 1));
  }
}

Schedule write_tile(KernelWriter& writer, ProductWriter& product, const CodeTile& tile,
                    const SlabPrologue& prologue) {
  const QuantizedFactor& matrix = tile.matrix;
  const LevelTable levels =
      tile.vectors ? LevelTable{}
                   : choose_levels(writer.problem().target, tile.values[matrix.code].integers,
                                   matrix.zero_point);
  const std::vector<CodePacket> packets = tile.packets();
  std::vector<int> order;
  std::uint64_t runs = 0;
  for (std::size_t i = 0; i < packets.size(); ++i) {
    order.insert(order.end(), packets[i].positions.begin(), packets[i].positions.end());
    if (starts_run(packets, i)) runs |= std::uint64_t{1} << i;
  }
  const std::string order_type = fmt::format("Order<{:#x}, {}>", runs, fmt::join(order, ", "));
  product.value("order", order_type + "{}");
  write_vectors(product, tile);
  write_levels_and_weight(product, tile, levels);

  Kernel scope = tile.scope({matrix.codes});
  const StepWriter steps(writer, tile, scope, matrix.codes,
                         group_values(scope.values, matrix, tile.shape.accumulator));
  Code slabs;
  for (int slab = 0; slab < tile.slabs(); ++slab) {
    Code code = prologue(slab);
    steps.write_slab(slab, packets, code);
    slabs.block("{", code, "}");
  }
  product.define("codes", "auto step, const auto& stage, auto& sink", slabs);
  write_plain_factors(product, tile.shape);
  product.results(tile.shape.results(tile.shape.rows, tile.shape.columns, 1));

  const Range range = tile.values[matrix.codes].integers.value_or(Range{0, 255});
  product.value("code_type", fmt::format("{}{{}}", name_of(tile.values[matrix.codes].dtype)));
  return {.header = "quantized_gemv.h",
          .width = 4 * tile.lanes,
          .constants = {{"kLanes", tile.lanes},
                        {"kStep", tile.step},
                        {"kUnit", tile.unit},
                        {"kGroup", tile.group},
                        {"kColumnSlabs", tile.column_slabs},
                        {"kAdjacentColumns", tile.adjacent_columns},
                        {"kKSlabs", tile.k_slabs},
                        {"kVectorWidth", vector_width(tile)},
                        {"kIntegers", tile.vectors.has_value()},
                        {"kScaled", matrix.scale != kNoValue},
                        {"kWeightIsLevel", matrix.weight_is_level()},
                        {"kLeastCode", range.min},
                        {"kMostCode", range.max},
                        {"kTable", levels.entries},
                        {"kZero", levels.first}},
          .staged_form = writer.problem().target.is_cuda() ? "" : order_type};
}

Kernel step_scope(const CodeTile& tile) {
  std::vector<ValueId> roots = tile.matrix.scale_work();
  roots.push_back(tile.matrix.codes);
  return tile.scope(roots);
}

int vector_width(const CodeTile& tile) { return std::gcd(tile.unit, std::max(tile.lanes, 8)); }

Shape tile_extents(const CodeTile& tile) {
  return {tile.shape.batches(), tile.shape.rows.count, tile.columns, tile.size_k};
}

}  // namespace ks
