// The variants of a product, or of attention, for other counts of rows than it is planned at.

#include <algorithm>

#include "codegen/schedules/products/attention.h"
#include "codegen/schedules/products/experts.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

struct RowClass {
  std::int64_t least, typical, most;
};

constexpr std::int64_t kAnyCount = std::int64_t{1} << 62;
// So many rows fill a GPU with its largest tiles.
constexpr RowClass kFullGpu{1025, 2048, kAnyCount};

// The count that tells the classes apart.
Expr rows_of(const Problem& problem) {
  if (problem.kernel.attention) return AttentionShape(problem).rows();
  if (problem.kernel.product.value().experts) return rows_of_all_experts(problem.kernel);
  const ProductShape shape(problem);
  // A dim's bounds say which side is the activations: weights have thousands of lines.
  const auto rank = [&](const FactorLines& lines) {
    return std::tuple(lines.count.range().min > kMostVectors, lines.factor.dequantized,
                      lines.count.evaluate(problem.sizes));
  };
  return (rank(shape.columns) < rank(shape.rows) ? shape.columns : shape.rows).count;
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

bool runs_on_tensor_cores(const Problem& problem, const RowClass& each) {
  const Expr rows = rows_of(problem);
  const std::optional<DimValues> sizes =
      rows.is_constant() ? std::nullopt : sizes_in(each, rows, problem.sizes);
  if (!sizes) return false;
  const Problem typical{problem.kernel, problem.target, *sizes};
  return product_schedules(typical, Variant::Guarded, 1).front() == &kCudaMmaGemvRules;
}

std::vector<RowClass> classes_for(const Problem& problem) {
  constexpr std::int64_t kQueriesOfAWarp = 16;
  const bool cuda = problem.target.is_cuda();
  if (problem.kernel.attention) {
    // On the CPU, the general variant is as good as any for many queries.
    if (!cuda) return {{0, 1, kMostVectors}};
    return {{0, 1, kQueriesOfAWarp}, {kQueriesOfAWarp + 1, 256, kFullGpu.least - 1}, kFullGpu};
  }
  // There one kernel for packed matrices serves every count.
  if (!problem.kernel.product || (problem.kernel.product->is_packed() && !cuda)) return {};
  if (problem.kernel.product->is_convolution) return {};
  if (problem.kernel.product->experts) {
    std::vector<RowClass> classes;
    for (const std::int64_t most : expert_row_limits(problem))
      classes.push_back({classes.empty() ? 0 : classes.back().most + 1, most / 2 + 1, most});
    classes.push_back({classes.back().most + 1, 2 * classes.back().most, kAnyCount});
    return classes;
  }
  std::vector<RowClass> classes{{0, 1, 1}, {2, 2, 2}, {3, 4, kMostVectors}};
  // Tensor cores take 8 rows at a time, so it is the larger counts that differ.
  if (cuda && runs_on_tensor_cores(problem, {3, kMostVectors, kMostVectors})) {
    classes.back().typical = kMostVectors;
    classes.insert(classes.end(), {{kMostVectors + 1, 16, 16}, {17, 32, 64}});
    if (runs_on_tensor_cores(problem, classes[1])) classes.erase(classes.begin())->least = 0;
  }
  classes.push_back({classes.back().most + 1, 256, cuda ? kFullGpu.least - 1 : kAnyCount});
  if (cuda) classes.push_back(kFullGpu);
  return classes;
}

}  // namespace

std::vector<std::pair<Config, RenderedKernel>> render_row_classes(const Problem& problem) {
  const std::vector<RowClass> classes = classes_for(problem);
  const Expr rows = classes.empty() ? 0 : rows_of(problem);
  std::vector<std::pair<Config, RenderedKernel>> variants;
  if (rows.is_constant()) return variants;
  const std::int64_t own = rows.evaluate(problem.sizes);
  for (const RowClass& each : classes) {
    const std::optional<DimValues> sizes = sizes_in(each, rows, problem.sizes);
    if (!sizes || (own >= each.least && own <= each.most)) continue;
    const Problem typical{problem.kernel, problem.target, *sizes};
    Config config = default_config(typical);
    RenderedKernel rendered = render(typical, config);
    rendered.guards.push_back(max(each.least - rows, 0));
    if (each.most != kAnyCount) rendered.guards.push_back(max(rows - each.most, 0));
    variants.emplace_back(std::move(config), std::move(rendered));
  }
  return variants;
}

}  // namespace ks
