#include "codegen/schedules/products/packed.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/schedules/products/quantized_writer.h"

namespace ks {
namespace {

bool has_integer_levels(const ValueDag& values, const Packing& packing) {
  return packing.zero_point && !is_storage(values[packing.code].dtype);
}

void write_matrix(KernelWriter& writer, ProductWriter& functors, const PackedProduct& packed,
                  std::size_t which, int lanes, std::int64_t lead) {
  const ProductShape& shape = packed.shape;
  const Factor& factor = packed.product.rights[which].factor;
  const Packing& packing = factor.packing.value();
  const auto named = [&](std::string_view name) { return fmt::format("{}{}", name, which); };
  functors.function(named("level"), packing.level, {{packing.code, "code"}},
                    shape.along(shape.columns, 1), "const auto& code");

  QuantizedFactor shared{.scale = packing.scale};
  for (const ValueId id : {packing.slope, packing.offset}) {
    if (id != kNoValue) shared.parameters.push_back(id);
  }
  const std::vector<ValueId> group = group_values(functors.values(), shared, DType::Float32);
  const Layout layout = shape.across(shape.columns, lanes);
  Code statements = lead > 0 ? functors.all_requests(group, layout, {kLine, lead}) : Code();
  statements.append(functors.statements(group, layout, {}, "group_of"));
  functors.define(named("groups"), "auto at", statements);

  functors.packets(named("plain_columns"), factor.value, shape.along(shape.columns, 1));
  const Expr first_word = packing.first_panel * floor_div(shape.size_k, kChunkK) * kPanelColumns;
  functors.bundle(named("matrix"), 3,
                  fmt::format("packed_matrix(b{} + {}, {}", functors.values()[packing.words].buffer,
                              writer.print(first_word), packing.pitch));
}

}  // namespace

PackedProduct::PackedProduct(const Problem& given)
    : problem(given),
      product(given.kernel.product.value()),
      shape(given),
      values(given.kernel.values) {
  rows = analyse_factor(values, shape, shape.rows);
  if (!rows || !make_bytes(values, *rows) || values[rows->codes].dtype != DType::Int8 ||
      !has_integer_levels(values, product.rights[0].factor.packing.value())) {
    rows.reset();
  }
}

int PackedProduct::group() const {
  const int own = product.rights[0].factor.packing.value().group;
  return rows ? static_cast<int>(std::min<std::int64_t>(own, rows->group)) : own;
}

std::string PackedProduct::format(std::size_t which, int lanes) const {
  const Packing& packing = product.rights[which].factor.packing.value();
  const Value& code = values[packing.code];
  const LevelTable table = rows ? LevelTable{0, packing.zero_point.value_or(-1)}
                                : choose_levels(problem.target, code.integers, packing.zero_point);
  return fmt::format("PackedFormat<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}>",
                     name_of(code.dtype), packing.bits, code.integers.value_or(Range{0, 255}).max,
                     table.entries, table.first, std::min(packing.group, rows ? group() : kChunkK),
                     packing.scale != kNoValue, packing.slope != kNoValue,
                     packing.offset != kNoValue, rows.has_value(), lanes);
}

bool PackedProduct::has_one_format() const {
  const Packing& first = product.rights[0].factor.packing.value();
  for (std::size_t which = 1; which < product.rights.size(); ++which) {
    const std::optional<Packing>& other = product.rights[which].factor.packing;
    if (!other || other->zero_point != first.zero_point || other->group != first.group ||
        format(which, 1) != format(0, 1)) {
      return false;
    }
  }
  return true;
}

Schedule PackedProduct::write(KernelWriter& writer, Code& body, int group_lanes, int result_lanes,
                              std::int64_t lead) const {
  const bool cuda = problem.target.is_cuda();
  ProductWriter functors(writer, values, body);
  functors.value("format", format(0, cuda ? group_lanes : gemv_lanes(problem)) + "{}");
  const Factor& left = shape.rows.factor;
  const ValueId plain = functors.cast(left.value, DType::Float32);
  const int width = rows ? (cuda ? 16 : kChunkK) : cuda ? 4 : 16;
  functors.packets("rows", rows ? rows->codes : plain, shape.along(shape.rows, width), left.checks);
  functors.packets_or_none("row_scales", rows ? rows->scale : kNoValue, shape.along(shape.rows, 1));
  functors.packets("plain_rows", plain, shape.along(shape.rows, 1));
  functors.results(shape.results(shape.rows, shape.columns, result_lanes), true);
  for (std::size_t which = 0; which < product.rights.size(); ++which)
    write_matrix(writer, functors, *this, which, group_lanes, lead);
  functors.call("packed", shape.extents());
  return {.header = "packed.h",
          .width = width,
          .constants = {{"kSizeK", shape.size_k.constant()},
                        {"kTail", mod(shape.columns.count, result_lanes) != 0}}};
}

}  // namespace ks
