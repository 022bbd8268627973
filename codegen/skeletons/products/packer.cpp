// Adding a value may move the others, so these work on copies.

#include "codegen/skeletons/products/packer.h"

#include <algorithm>
#include <bit>
#include <map>

#include "codegen/ir/cone.h"
#include "codegen/ir/value_range.h"
#include "codegen/skeletons/products/normal_form.h"
#include "codegen/skeletons/products/quantized.h"

namespace ks {
namespace {

// In bits for each weight. Saving less does not repay working a value out in every call.
constexpr double kLeastSaving = 1.0 / 32;

bool is_a_constant_matrix(const ProductShape& shape, const std::vector<bool>& is_constant) {
  const FactorLines& columns = shape.columns;
  if (!columns.factor.decoded || shape.accumulator != DType::Float32 || !shape.batch_axes.empty() ||
      columns.axes != std::vector{shape.depth_axis - 1} || !columns.count.is_constant() ||
      columns.count.constant() < kPanelColumns / 2 || !shape.depth.is_constant() ||
      shape.depth.constant() % kChunkDepth != 0) {
    return false;
  }
  const std::vector<bool> needed = cone_of(*shape.kernel, columns.factor);
  for (ValueId id = 0; id < std::ssize(needed); ++id) {
    const Value& value = shape.kernel->values[id];
    if (needed[id] && (value.index.uses(AtomKind::Dim) ||
                       (value.kind == ValueKind::Load && !is_constant[value.buffer]))) {
      return false;
    }
  }
  return true;
}

// Finds the weight's slope and offset, as functions of its arguments, if it has that form.
bool is_affine(ValueDag& values, ValueId weight, ValueId level, Packing& packing) {
  if (weight == level) return true;
  const Value value = values[weight];
  if (value.kind != ValueKind::Map || value.operands.size() != 2) return false;
  const auto has_level = [&](ValueId id) { return id >= level && cone_of(values, {id})[level]; };
  const int side = has_level(value.operands[0]) ? 0 : 1;
  const ValueId inner = value.operands[side];
  const ValueId shared = value.operands[1 - side];
  if (has_level(shared) || !is_affine(values, inner, level, packing) || packing.offset != kNoValue)
    return false;
  if (value.op == Op::Mul && inner == level) {
    packing.slope = shared;
    return true;
  }
  const bool subtracts = value.op == Op::Sub;
  packing.offset = subtracts && side == 0 ? values.map(Op::Neg, {shared}) : shared;
  if (subtracts && side == 1) {
    packing.slope = packing.slope == kNoValue ? values.integer(value.dtype, -1)
                                              : values.map(Op::Neg, {packing.slope});
  }
  return subtracts || value.op == Op::Add;
}

class Packer {
 public:
  Packer(Kernel& kernel, const ProductShape& shape)
      : kernel_(kernel),
        values_(kernel.values),
        reach_(values_, shape),
        columns_(shape.columns.count.constant()),
        depth_(shape.depth.constant()),
        column_(Expr::axis(shape.depth_axis - 1, columns_)),
        position_(Expr::axis(shape.depth_axis, depth_)) {}

  // Each code is stored less the least of them.
  ValueId pack_codes(const QuantizedFactor& factor, Packing& packing) {
    const Value given = values_[factor.code];
    const bool is_float = is_storage(given.dtype);
    const Range range = is_float ? Range{0, 255} : given.integers.value();
    const std::int64_t least = std::min<std::int64_t>(range.min, 0);
    const Range stored{0, range.max - least};
    packing.bits = std::max<int>(std::bit_width<std::uint64_t>(stored.max), 1);
    if (factor.zero_point) packing.zero_point = *factor.zero_point - least;

    const auto shifted = [&](Op op, ValueId code) {
      return values_.map(op,
                         {values_.convert(is_float ? Op::Bitcast : Op::Cast, code, DType::UInt8),
                          values_.integer(DType::UInt8, -least)});
    };
    packing.code = least == 0 ? factor.code : values_.argument(DType::UInt8, stored);
    packing.level =
        least == 0
            ? factor.level
            : substituted(values_, factor.level, {factor.code},
                          {values_.convert(Op::Cast, shifted(Op::Sub, packing.code), given.dtype)});
    const int buffer = store(shifted(Op::Add, narrowed(values_, factor.codes)), DType::UInt32,
                             kChunkDepth, stream_pitch(columns_, depth_) * packing.bits);
    const ValueId codes = values_.convert(Op::Cast, read_codes(buffer, packing), DType::UInt8);
    return is_float ? values_.convert(Op::Bitcast, codes, given.dtype) : codes;
  }

  // Stores what a value is made of, as far down as that takes fewer bits. Returns it made again.
  ValueId pack_scale_work(ValueId id) {
    if (id == kNoValue || !reach_(id).moves) return id;
    if (const auto known = packed_.find(id); known != packed_.end()) return known->second;
    if (is_smaller_in_parts(id))
      return packed_[id] = values_.remake(id, [&](ValueId each) { return pack_scale_work(each); });

    const DType dtype = stored_type(id);
    const std::int64_t group = group_of(id);
    const Expr size = ceil_div(columns_, kPanelColumns) * ceil_div(depth_, group) * kPanelColumns;
    const int buffer = store(values_.convert(Op::Cast, id, dtype), dtype, group, size);
    const ValueId read = values_.load(buffer, dtype, offset(group), kNoValue);
    return packed_[id] = values_.convert(Op::Cast, read, values_[id].dtype);
  }

  // `product` is as it was before any packing.
  Kernel filler(const Kernel& product, const Factor& factor) {
    const auto depth_axis = static_cast<int>(product.shape.size()) - 1;
    Shape shape(depth_axis - 1, 1);
    shape.insert(shape.end(), {columns_, depth_});
    std::vector<Check> checks(product.checks.size(), {values_.integer(DType::Bool, 0)});
    for (const int check : factor.checks) checks[check] = product.checks[check];
    return {.shape = std::move(shape),
            .skeleton = Skeleton::Repack,
            .line_axes = {depth_axis - 1},
            .lane_axes = {depth_axis},
            .buffers = kernel_.buffers,
            .values = values_,
            .stores = stores_,
            .checks = std::move(checks),
            .groups = groups_};
  }

 private:
  // In an array that has an entry for each group of a column.
  Expr offset(std::int64_t group) const {
    const Expr row =
        floor_div(column_, kPanelColumns) * ceil_div(depth_, group) + floor_div(position_, group);
    return row * kPanelColumns + mod(column_, kPanelColumns);
  }

  int store(ValueId value, DType dtype, std::int64_t group, const Expr& size) {
    const auto buffer = static_cast<int>(kernel_.buffers.size());
    kernel_.buffers.push_back({dtype, size});
    stores_.push_back({buffer, offset(group), value});
    groups_.push_back(group);
    return buffer;
  }

  ValueId read_codes(int buffer, Packing& packing) {
    const auto number = [&](const Expr& index) {
      return values_.convert(Op::Cast, values_.index(index), DType::UInt32);
    };
    const Expr quad = mod(floor_div(position_, 4), kChunkDepth / 4);
    ValueId codes = number(0);
    for (int first = 0, width = 0; first < packing.bits; first += width) {
      width = static_cast<int>(std::bit_floor<unsigned>(packing.bits - first));
      const Expr stream = (first + floor_div(quad, 8 / width)) * stream_pitch(columns_, depth_);
      packing.words = values_.load(buffer, DType::UInt32, stream + offset(kChunkDepth), kNoValue);
      const ValueId shift = number(8 * mod(position_, 4) + width * mod(quad, 8 / width));
      const ValueId field = values_.map(
          Op::And, {values_.map(Op::ShiftRight, {packing.words, shift}), number((1 << width) - 1)});
      codes = values_.map(Op::Or, {codes, values_.map(Op::ShiftLeft, {field, number(first)})});
    }
    return codes;
  }

  std::int64_t group_of(ValueId id) { return std::min(reach_(id).group, depth_); }

  DType stored_type(ValueId id) const {
    const Value& value = values_[id];
    for (const DType narrow : {DType::UInt8, DType::Int8, DType::UInt16, DType::Int16}) {
      if (!is_floating(value.dtype) && holds(narrow, value.integers)) return narrow;
    }
    return value.dtype;
  }

  double bits_whole(ValueId id) {
    return 8.0 * size_of(stored_type(id)) / static_cast<double>(group_of(id));
  }

  // A choice's pieces may be valid only where they are chosen, so those stay with it.
  bool is_smaller_in_parts(ValueId id) {
    const Value value = values_[id];
    if (value.kind != ValueKind::Map || value.op == Op::Where || info(value.op).ulps > 0)
      return false;
    return bits_of_operands(id) + kLeastSaving <= bits_whole(id);
  }

  double bits_of_operands(ValueId id) {
    if (const auto known = bits_.find(id); known != bits_.end()) return known->second;
    double bits = 0;
    for (const ValueId operand : std::vector(values_[id].operands)) {
      if (!reach_(operand).moves) continue;
      bits += is_smaller_in_parts(operand) ? bits_of_operands(operand) : bits_whole(operand);
    }
    return bits_[id] = bits;
  }

  Kernel& kernel_;
  ValueDag& values_;
  DepthReach reach_;
  const std::int64_t columns_;
  const std::int64_t depth_;
  const Expr column_;
  const Expr position_;
  std::vector<Write> stores_;
  std::vector<std::int64_t> groups_;
  std::map<ValueId, ValueId> packed_;
  std::map<ValueId, double> bits_;
};

// Has all that uses one total use another.
void replace_total(Kernel& kernel, ValueId total, ValueId replacement) {
  std::map<ValueId, ValueId> new_ids{{total, replacement}};
  const auto new_id = [&](ValueId id) { return new_ids.contains(id) ? new_ids[id] : id; };
  for (const ValueId id : kernel.live_values()) {
    if (std::ranges::any_of(kernel.values[id].operands,
                            [&](ValueId operand) { return new_ids.contains(operand); })) {
      new_ids[id] = kernel.values.remake(id, new_id);
    }
  }
  for (Write& store : kernel.stores) {
    store.value = new_id(store.value);
    store.mask = new_id(store.mask);
    store.offset = store.offset.substitute([&](const Atom& variable) -> std::optional<Expr> {
      if (variable.kind != AtomKind::Indirect) return std::nullopt;
      return Expr::indirect(new_id(variable.id), variable.left);
    });
  }
  for (Check& check : kernel.checks) check.failed = new_id(check.failed);
}

}  // namespace

std::optional<Kernel> pack_factor(Kernel& kernel, std::size_t which,
                                  const std::vector<bool>& is_constant, const DimValues& sizes) {
  const Problem problem{kernel, {}, sizes};
  const ProductShape shape(problem, which);
  if (!is_a_constant_matrix(shape, is_constant)) return std::nullopt;
  ValueDag values = kernel.values;
  const std::optional<QuantizedFactor> factor = analyse_factor(values, shape, shape.columns);
  Packing packing;
  if (!factor || !is_affine(values, factor->weight, factor->weight_arguments[0], packing))
    return std::nullopt;
  packing.scale = factor->scale;
  packing.group = static_cast<int>(std::min<std::int64_t>(factor->group, kChunkDepth));
  for (ValueId* term : {&packing.slope, &packing.offset}) {
    if (*term == kNoValue) continue;
    const std::vector arguments(factor->weight_arguments.begin() + 1,
                                factor->weight_arguments.end());
    *term = substituted(values, *term, arguments, factor->parameters);
  }

  ValueDag& dag = kernel.values = std::move(values);
  Packer packer(kernel, shape);
  const ValueId codes = packer.pack_codes(*factor, packing);
  ValueId weight = substituted(dag, packing.level, {packing.code}, {codes});
  for (const auto& [op, term] : {std::pair(Op::Mul, &packing.slope),
                                 {Op::Add, &packing.offset},
                                 {Op::Mul, &packing.scale}}) {
    *term = packer.pack_scale_work(*term);
    if (*term != kNoValue) weight = dag.map(op, {weight, *term});
  }

  Contraction& product = kernel.product.value();
  Contraction::Right& right = product.rights[which];
  Kernel filler = packer.filler(kernel, right.factor);
  for (const int check : right.factor.checks) kernel.checks[check] = {dag.integer(DType::Bool, 0)};
  const ValueId left = dag.convert(Op::Cast, product.left.value, DType::Float32);
  const ValueId total = dag.combine(ValueKind::Reduce, Op::Add, dag.map(Op::Mul, {left, weight}));
  replace_total(kernel, right.total, total);
  right = {{.value = weight, .decoded = true, .packing = packing}, total};
  return filler;
}

}  // namespace ks
