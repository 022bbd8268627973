#include "codegen/schedules/products/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "codegen/ir/cone.h"
#include "codegen/ir/value_range.h"
#include "codegen/render/functor_writer.h"
#include "codegen/render/prefetch.h"
#include "codegen/schedules/products/normal_form.h"
#include "codegen/schedules/products/quantized_writer.h"
#include "codegen/schedules/products/repetition.h"

namespace ks {
namespace {

constexpr std::int64_t kLongestPeriod = 32;
constexpr std::int64_t kLongestGroup = 1024;
constexpr std::int64_t kShortestGroup = 8;
constexpr std::int64_t kMostHeldValues = 512;  // Of all the groups of a column.
constexpr std::int64_t kTwoTo23 = 1 << 23;
constexpr std::int64_t kBitsOfTwoTo23 = 0x4b000000;

// Codes that are put in the mantissa of 2^23 need no conversion, and an integer zero point takes
// that off again. Returns the levels so raised, if they can be.
std::optional<ValueId> raise_levels(ValueDag& values, QuantizedFactor& factor) {
  const Value weight = values[factor.weight];
  if (factor.zero_point != 0 || values[factor.codes].dtype != DType::UInt8 ||
      weight.dtype != DType::Float32 || factor.parameters.size() != 1 || weight.op != Op::Sub ||
      weight.operands != factor.weight_arguments ||
      !holds(DType::Int16, values[factor.parameters[0]].integers)) {
    return std::nullopt;
  }
  factor.parameters[0] =
      values.map(Op::Add, {factor.parameters[0], values.integer(DType::Float32, kTwoTo23)});
  const ValueId bits = values.map(Op::Or, {values.convert(Op::Cast, factor.codes, DType::Int32),
                                           values.integer(DType::Int32, kBitsOfTwoTo23)});
  return values.convert(Op::Bitcast, bits, DType::Float32);
}

bool moves_only_with_k(const ValueDag& values, ValueId id, const ProductShape& shape) {
  const std::vector<bool> used =
      axes_used(values, cone_of(values, {id}), shape.kernel->shape.size());
  return used.back() && std::count(used.begin(), used.end(), true) == 1;
}

}  // namespace

bool is_column_gemv(const Problem& problem, Variant variant) {
  const ProductShape shape = gemv_shape(problem);
  return are_few(shape.rows.count, problem, variant) && !shape.columns.along_k;
}

ColumnMatrix::ColumnMatrix(const Problem& problem)
    : shape(gemv_shape(problem)), values(problem.kernel.values) {
  shape.straighten(shape.columns);
  const auto period_of = [&](ValueId id) {
    return repetition_along(shape.k_axis, values, {id}, problem, kLongestPeriod).period;
  };
  const ValueId whole =
      normal_form(values, problem.kernel.buffers,
                  values.convert(Op::Cast, shape.columns.factor.value, shape.accumulator));
  if (is_floating(shape.accumulator)) quantized = analyse_factor(values, shape, shape.columns);
  if (!quantized && shape.columns.factor.dequantized) analyse_with_selector(whole);
  if (quantized) period = period_of(quantized->codes);
  if (quantized && quantized->group % period == 0 && quantized->group >= kShortestGroup) {
    group = quantized->group;
    const std::optional<ValueId> raised = raise_levels(values, *quantized);
    levels = raised ? *raised
                    : substituted(values, quantized->level, {quantized->code}, {quantized->codes});
    return;
  }
  quantized.reset();
  selector = kNoValue;
  selectable = 0;
  levels = whole;
  period = period_of(levels);
}

void ColumnMatrix::analyse_with_selector(ValueId root) {
  const std::vector<bool> needed = cone_of(values, {root});
  for (ValueId id = 0; id <= root; ++id) {
    if (!needed[id]) continue;
    values[id].index.for_each_variable([&](const Atom& variable) {
      if (variable.kind != AtomKind::Indirect || !moves_only_with_k(values, variable.id, shape))
        return;
      selector = variable.id;
      selectable = variable.left.is_constant() ? variable.left.constant() : 0;
    });
  }
  if (selectable == 0 || selectable > shape.size_k.range().min) return;

  const DType dtype = values[selector].dtype;
  const ValueId number = values.argument(dtype);
  FactorLines lines = shape.columns;
  lines.factor.value = substituted(values, root, {selector}, {number});
  quantized = analyse_factor(values, shape, lines);
  if (!quantized || quantized->group != kWholeK || group_bytes() > 4 * kMostHeldValues ||
      cone_of(values, {quantized->codes, quantized->level, quantized->weight})[number]) {
    return quantized.reset();
  }
  const ValueId position =
      values.convert(Op::Cast, values.index(Expr::axis(shape.k_axis, shape.size_k)), dtype);
  for (ValueId& id : quantized->parameters) id = substituted(values, id, {number}, {position});
  if (quantized->scale != kNoValue)
    quantized->scale = substituted(values, quantized->scale, {number}, {position});
  // One that is out of range is a fault, and must still be somewhere.
  selector = values.map(Op::Minimum, {values.map(Op::Maximum, {selector, values.integer(dtype, 0)}),
                                      values.integer(dtype, selectable - 1)});
}

std::int64_t ColumnMatrix::group_bytes() const {
  if (!quantized) return 0;
  return std::max<std::int64_t>(selectable, 1) * (1 + std::ssize(quantized->parameters)) *
         size_of(shape.accumulator);
}

Schedule ColumnMatrix::write(KernelWriter& writer, Code& body, int width, int result_width,
                             std::int64_t step, std::int64_t lead) {
  guard_vectors(writer, shape.rows.count);
  ProductWriter product(writer, values, body);
  const Layout layout = shape.across(shape.columns, width);
  // A thread reads its step's inputs for itself, so it does that a few at a time.
  const bool is_ragged = mod(shape.size_k, step) != 0;
  const int run =
      product.target().is_cuda() && !is_ragged ? static_cast<int>(std::gcd(step, 8)) : 1;
  product.packets("vectors", product.cast(shape.rows.factor.value, shape.accumulator),
                  shape.along(shape.rows, run), shape.rows.factor.checks);

  // A selector's checks are made once for all the columns.
  std::vector<int> checks;
  std::vector<int> selector_checks;
  for (const int check : shape.columns.factor.checks) {
    const ValueId failed = shape.kernel->checks[check].failed;
    (selector != kNoValue && moves_only_with_k(values, failed, shape) ? selector_checks : checks)
        .push_back(check);
  }
  if (selector == kNoValue) {
    product.none();
  } else {
    product.packets("selector", product.cast(selector, DType::Int32), shape.along(shape.rows, run),
                    selector_checks);
  }

  Code phases;
  int phase = 0;
  for (const Code& code : product.phased(levels, layout, checks, kLine, period, lead))
    phases.block(fmt::format("if constexpr (decltype(phase)::kValue == {}) {{", phase++), code,
                 "}");
  product.define("levels", "auto at, auto phase", phases);

  if (quantized) {
    Layout per_group = layout;
    per_group.is_per_group = true;
    product.define("groups", "auto at",
                   product.statements(group_values(product.values(), *quantized, shape.accumulator),
                                      per_group, {}, "group_of"));
    write_weight(product, *quantized, quantized->weight, {quantized->weight_arguments[0]}, layout);
    write_plain_factors(product, shape);
  } else {
    for (int i = 0; i < 4; ++i) product.none();
  }
  product.results(shape.results(shape.rows, shape.columns, result_width));
  product.call("column_gemv", shape.extents());
  return {.header = "column_gemv.h",
          .width = width,
          .constants = {{"kTail", layout.has_tail()},
                        {"kRagged", is_ragged},
                        {"kVectorWidth", run},
                        {"kPeriod", period},
                        {"kStep", step},
                        {"kGroup", group == kWholeK ? kLongestGroup * step : group},
                        {"kSelectable", selectable},
                        {"kScaled", quantized && quantized->scale != kNoValue}}};
}

}  // namespace ks
