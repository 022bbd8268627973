// The variants of a product for other counts of rows than it is planned at.

#include <algorithm>
#include <array>

#include "codegen/skeletons/products/shape.h"

namespace ks {
namespace {

struct RowClass {
  std::int64_t least, typical, most;
};

constexpr std::int64_t kAnyCount = std::int64_t{1} << 62;
constexpr std::array<RowClass, 4> kRowClasses = {
    {{0, 1, 1}, {2, 2, 2}, {3, 4, kMostVectors}, {kMostVectors + 1, 256, kAnyCount}}};

// The count that tells the classes apart. Nothing, if it is fixed.
std::optional<Expr> varying_rows(const Problem& problem) {
  // On the CPU one kernel for packed matrices serves every count.
  if (problem.kernel.product.value().is_packed() && !problem.target.is_cuda()) return std::nullopt;
  const ProductShape shape(problem);
  // A dim's bounds say which side is the activations: weights have thousands of lines.
  const auto rank = [&](const FactorLines& lines) {
    return std::tuple(lines.count.range().min > kMostVectors, lines.factor.decoded,
                      lines.count.evaluate(problem.sizes));
  };
  const Expr& rows = (rank(shape.columns) < rank(shape.rows) ? shape.columns : shape.rows).count;
  const bool varies = !rows.is_constant() && rows.range().min <= kMostVectors;
  return varies ? std::optional(rows) : std::nullopt;
}

// Sizes like `sizes` at which `rows` is in the class, and as near its typical count as may be.
std::optional<DimValues> sizes_in(const RowClass& wanted, const Expr& rows, DimValues sizes) {
  std::vector<Atom> dims;
  rows.for_each_variable([&](const Atom& dim) { dims.push_back(dim); });
  for (const Atom& dim : dims)
    sizes[dim.id] = std::clamp<std::int64_t>(1, dim.range.min, dim.range.max);
  for (const Atom& dim : dims) {
    while (sizes[dim.id] < std::min(dim.range.max, wanted.typical) &&
           rows.evaluate(sizes) < wanted.typical) {
      ++sizes[dim.id];
    }
  }
  const std::int64_t count = rows.evaluate(sizes);
  if (count < std::max<std::int64_t>(wanted.least, 1) || count > wanted.most) return std::nullopt;
  return sizes;
}

}  // namespace

std::vector<std::pair<Config, RenderedKernel>> render_row_classes(const Problem& problem) {
  const std::optional<Expr> rows = problem.kernel.product ? varying_rows(problem) : std::nullopt;
  std::vector<std::pair<Config, RenderedKernel>> variants;
  if (!rows) return variants;
  const std::int64_t own = rows->evaluate(problem.sizes);
  for (const RowClass& each : kRowClasses) {
    const std::optional<DimValues> sizes = sizes_in(each, *rows, problem.sizes);
    if (!sizes || (own >= each.least && own <= each.most)) continue;
    const Problem typical{problem.kernel, problem.target, *sizes};
    Config config = default_config(typical);
    RenderedKernel rendered = render(typical, config);
    rendered.guards.push_back(max(each.least - *rows, 0));
    if (each.most != kAnyCount) rendered.guards.push_back(max(*rows - each.most, 0));
    variants.emplace_back(std::move(config), std::move(rendered));
  }
  return variants;
}

}  // namespace ks
