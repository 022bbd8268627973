// Adding a value may move the others, so these work on copies.

#include "codegen/schedules/products/packer.h"

#include <algorithm>
#include <bit>
#include <map>

#include "codegen/ir/cone.h"
#include "codegen/ir/rewriting.h"
#include "codegen/ir/value_range.h"
#include "codegen/schedules/products/normal_form.h"
#include "codegen/schedules/products/quantized.h"

namespace ks {
namespace {

// In bits for each weight. Saving less does not repay working a value out in every call.
constexpr double kLeastSaving = 1.0 / 32;

bool is_a_constant_matrix(const ProductShape& shape, const std::vector<bool>& is_constant) {
  const FactorLines& columns = shape.columns;
  const Contraction& product = shape.kernel->product.value();
  if (!columns.factor.dequantized || product.is_convolution ||
      shape.accumulator != DType::Float32 || !shape.batch_axes.empty() ||
      columns.axes != std::vector{shape.k_axis - 1} || !columns.count.is_constant() ||
      columns.count.constant() < kPanelColumns / 2 || !shape.size_k.is_constant() ||
      shape.size_k.constant() % kChunkK != 0) {
    return false;
  }
  const auto& experts = product.experts;
  if (experts && (!experts->count.is_constant() || mod(columns.count, kPanelColumns) != 0))
    return false;
  std::vector<ValueId> roots{columns.factor.value};
  for (const int check : columns.factor.checks) roots.push_back(shape.kernel->checks[check].failed);
  const std::vector<bool> needed =
      cone_of(shape.kernel->values, roots, experts ? experts->index : kNoValue);
  for (ValueId id = 0; id < std::ssize(needed); ++id) {
    const Value& value = shape.kernel->values[id];
    if (needed[id] && (value.index.uses(AtomKind::Dim) ||
                       (value.kind == ValueKind::Load && !is_constant[value.buffer]))) {
      return false;
    }
  }
  return true;
}

// In an array that has an entry for each group of a column.
Expr packed_offset(const ProductShape& shape, const Expr& first_panel, std::int64_t group) {
  const Expr column = Expr::axis(shape.k_axis - 1, shape.columns.count);
  const Expr row =
      (first_panel + floor_div(column, kPanelColumns)) * ceil_div(shape.size_k, group) +
      floor_div(Expr::axis(shape.k_axis, shape.size_k), group);
  return row * kPanelColumns + mod(column, kPanelColumns);
}

// As a uint8. It sets the packing's `words`.
ValueId read_codes(ValueDag& values, const ProductShape& shape, int buffer, Packing& packing) {
  const auto number = [&](const Expr& index) {
    return values.convert(Op::Cast, values.index(index), DType::UInt32);
  };
  const Expr position = Expr::axis(shape.k_axis, shape.size_k);
  const Expr quad = mod(floor_div(position, 4), kChunkK / 4);
  const Expr offset = packed_offset(shape, packing.first_panel, kChunkK);
  ValueId codes = number(0);
  for (int first = 0, width = 0; first < packing.bits; first += width) {
    width = static_cast<int>(std::bit_floor<unsigned>(packing.bits - first));
    const Expr stream = (first + floor_div(quad, 8 / width)) * packing.pitch;
    packing.words = values.load(buffer, DType::UInt32, stream + offset, kNoValue);
    const ValueId shift = number(8 * mod(position, 4) + width * mod(quad, 8 / width));
    const ValueId field = values.map(
        Op::And, {values.map(Op::ShiftRight, {packing.words, shift}), number((1 << width) - 1)});
    codes = values.map(Op::Or, {codes, values.map(Op::ShiftLeft, {field, number(first)})});
  }
  return values.convert(Op::Cast, codes, DType::UInt8);
}

class Packer {
 public:
  Packer(Kernel& kernel, const ProductShape& shape)
      : kernel_(kernel),
        shape_(shape),
        values_(kernel.values),
        reach_(values_, shape),
        experts_(kernel.product.value().experts),
        columns_(shape.columns.count.constant() * (experts_ ? experts_->count.constant() : 1)),
        size_k_(shape.size_k.constant()),
        first_panel_(experts_ ? first_panel_of(Expr::indirect(experts_->index, experts_->count))
                              : 0) {}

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
    packing.pitch = stream_pitch(columns_, size_k_);
    packing.first_panel = first_panel_;
    const int buffer = store(shifted(Op::Add, narrowed(values_, factor.codes)), DType::UInt32,
                             kChunkK, packing.pitch * packing.bits);
    const ValueId codes = read_codes(values_, shape_, buffer, packing);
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
    const Expr size = ceil_div(columns_, kPanelColumns) * ceil_div(size_k_, group) * kPanelColumns;
    const int buffer = store(values_.convert(Op::Cast, id, dtype), dtype, group, size);
    const ValueId read =
        values_.load(buffer, dtype, packed_offset(shape_, first_panel_, group), kNoValue);
    return packed_[id] = values_.convert(Op::Cast, read, values_[id].dtype);
  }

  // `product` is as it was before any packing.
  Kernel filler(const Kernel& product, const Factor& factor) {
    const auto k_axis = static_cast<int>(product.shape.size()) - 1;
    Shape shape(k_axis - 1, 1);
    shape.insert(shape.end(), {shape_.columns.count, size_k_});
    std::vector<Check> checks(product.checks.size(), {values_.integer(DType::Bool, 0)});
    for (const int check : factor.checks) checks[check] = product.checks[check];
    std::vector line_axes{k_axis - 1};
    if (experts_) {
      shape[0] = experts_->count;
      line_axes.insert(line_axes.begin(), 0);
    }
    return {.shape = std::move(shape),
            .kind = KernelKind::Repack,
            .line_axes = std::move(line_axes),
            .lane_axes = {k_axis},
            .buffers = kernel_.buffers,
            .values = values_,
            .stores = stores_,
            .checks = std::move(checks),
            .groups = groups_};
  }

 private:
  Expr first_panel_of(const Expr& expert) const {
    return expert * floor_div(shape_.columns.count, kPanelColumns);
  }

  int store(ValueId value, DType dtype, std::int64_t group, const Expr& size) {
    const auto buffer = static_cast<int>(kernel_.buffers.size());
    kernel_.buffers.push_back({dtype, size});
    const Expr first_panel = experts_ ? first_panel_of(Expr::axis(0, experts_->count)) : 0;
    stores_.push_back({buffer, packed_offset(shape_, first_panel, group), value});
    groups_.push_back(group);
    return buffer;
  }

  std::int64_t group_of(ValueId id) { return std::min(reach_(id).group, size_k_); }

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
  const ProductShape& shape_;
  ValueDag& values_;
  KInvariance reach_;
  const std::optional<Contraction::Experts> experts_;
  const std::int64_t columns_;  // Of all the experts.
  const std::int64_t size_k_;
  const Expr first_panel_;
  std::vector<Write> stores_;
  std::vector<std::int64_t> groups_;
  std::map<ValueId, ValueId> packed_;
  std::map<ValueId, double> bits_;
};

}  // namespace

ValueId packed_codes(ValueDag& values, const ProductShape& shape, Packing packing) {
  return read_codes(values, shape, values[packing.words].buffer, packing);
}

std::optional<Kernel> pack_factor(Kernel& kernel, std::size_t which,
                                  const std::vector<bool>& is_constant, const DimValues& sizes) {
  const Problem problem{kernel, {}, sizes};
  ProductShape shape(problem, which);
  if (kernel.product.value().experts) {
    shape.straighten(shape.columns);
    shape.batch_axes.clear();
  }
  if (!is_a_constant_matrix(shape, is_constant)) return std::nullopt;
  ValueDag values = kernel.values;
  std::vector<Check> checks = kernel.checks;
  if (const auto& experts = kernel.product.value().experts) {
    // Repacking goes through all the experts, along its first axis.
    const ValueId each = values.index(Expr::axis(0, experts->count));
    const auto for_all = [&](ValueId& id) {
      id = substituted(values, id, {experts->index}, {each});
    };
    for_all(shape.columns.factor.value);
    for (const int check : shape.columns.factor.checks) for_all(checks[check].failed);
  }
  const std::optional<QuantizedFactor> factor = analyse_factor(values, shape, shape.columns);
  const std::optional<Packing> terms = factor ? affine_terms(values, *factor) : std::nullopt;
  if (!factor || !terms) return std::nullopt;
  Packing packing = *terms;

  ValueDag& dag = kernel.values = std::move(values);
  kernel.checks = std::move(checks);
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
  rewrite(kernel, {{right.total, total}});
  right = {{.value = weight, .dequantized = true, .packing = packing}, total};
  return filler;
}

}  // namespace ks
