// Which skeleton a product gets.

#include <algorithm>

#include "codegen/skeletons/products/attention.h"
#include "codegen/skeletons/products/shape.h"
#include "codegen/skeletons/skeleton.h"

namespace ks {

const SkeletonRules& product_rules(const Problem& problem, Variant variant) {
  const bool cuda = problem.target.is_cuda();
  const auto are_few = [&](const Expr& rows) {
    return (variant == Variant::General ? rows.range().max : rows.evaluate(problem.sizes)) <=
           kMostVectors;
  };
  if (problem.kernel.product.value().is_attention()) {
    if (cuda) return kCudaAttentionRules;
    return are_few(AttentionShape(problem).rows()) ? kCpuDecodingRules : kCpuAttentionRules;
  }
  ProductShape shape(problem);
  shape.put_lesser_first(problem.sizes);
  // With so few results, all the parallel work is along the depth or the batches.
  if (std::max(shape.rows.count.range().max, shape.columns.count.range().max) <= kMostVectors)
    return kReductionRules;

  if (are_few(shape.rows.count) && shape.columns.along_depth) return kGemvRules;
  if (are_few(shape.rows.count) && !cuda) return kColumnGemvRules;
  return cuda ? kCudaGemmRules : kCpuGemmRules;
}

}  // namespace ks
