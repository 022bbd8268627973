#include "codegen/skeletons/products/schedules.h"

#include <algorithm>

#include "codegen/skeletons/products/experts.h"
#include "codegen/skeletons/products/packed.h"
#include "codegen/skeletons/products/parts.h"
#include "codegen/skeletons/products/shape.h"

namespace ks {
namespace {

// With so few results, all the parallel work is along the depth or the batches.
bool has_few_results(const Problem& problem, Variant) {
  const ProductShape shape(problem);
  return is_one_part(problem.kernel) &&
         std::max(shape.rows.count.range().max, shape.columns.count.range().max) <= kMostVectors;
}

// Dot products of bytes beat a gemm's floats, but not its matrix units or its pairs of integers.
bool gemm_beats_bytes(const Problem& problem) {
  const DType dtype = problem.kernel.product.value().narrowest;
  const bool can = problem.target.is_cuda()
                       ? is_storage(dtype)
                       : is_integer(dtype) || (problem.target.has_amx && dtype == DType::BFloat16);
  return can && gemv_shape(problem).rows.count.evaluate(problem.sizes) > 2 * kMostVectors;
}

std::vector<const SkeletonRules*> candidates_for(const Problem& problem) {
  static const SkeletonRules kAsAnySum = [] {
    SkeletonRules rules = kReductionRules;
    rules.id = ScheduleId::Reduction;
    rules.applies = has_few_results;
    return rules;
  }();
  const bool cuda = problem.target.is_cuda();
  if (problem.kernel.attention) {
    if (cuda) return {&kCudaDecodingRules, &kCudaAttentionRules};
    return {&kCpuDecodingRules, &kCpuAttentionRules};
  }
  if (!cuda && problem.kernel.product.value().is_convolution) return {&kCpuConvolutionRules};
  if (problem.kernel.product.value().rights[0].factor.packing) {
    if (!cuda) return {&kCpuPackedRules};
    if (gemm_beats_bytes(problem)) return {&kCudaMmaGemvRules, &kCudaGemmRules, &kCudaPackedRules};
    if (PackedProduct(problem).rows || !is_quicker_on_tensor_cores(problem))
      return {&kCudaPackedRules, &kCudaMmaGemvRules, &kCudaGemmRules};
    return {&kCudaMmaGemvRules, &kCudaPackedRules, &kCudaGemmRules};
  }
  const SkeletonRules* const integers = cuda ? &kCudaIntegerGemvRules : &kCpuIntegerGemvRules;
  std::vector<const SkeletonRules*> candidates = {
      &kAsAnySum, cuda ? &kCudaQuantizedGemvRules : &kCpuQuantizedGemvRules, &kGemvRules,
      cuda ? &kCudaColumnGemvRules : &kCpuColumnGemvRules, cuda ? &kCudaGemmRules : &kCpuGemmRules};
  if (cuda) {
    candidates.insert(
        is_quicker_on_tensor_cores(problem) ? candidates.begin() + 1 : candidates.end() - 1,
        &kCudaMmaGemvRules);
  }
  candidates.insert(gemm_beats_bytes(problem) ? candidates.end() : candidates.begin() + 1,
                    integers);
  return candidates;
}

// Those that may stand in for CUDA's gemm.
void add_other_gemms(const Problem& problem, std::vector<const SkeletonRules*>& candidates) {
  const auto gemm = std::ranges::find(candidates, &kCudaGemmRules);
  if (gemm == candidates.end()) return;
  // A tile would decode its expert again, and the host could not make a tensor map of it.
  if (!is_an_expert_tile(problem)) {
    candidates.insert(is_quicker_decoded_first(problem) ? gemm : gemm + 1, &kCudaDecodeFirstRules);
    candidates.push_back(&kCudaWgmmaGemmRules);  // After one that always applies: see its file.
  }
  candidates.insert(candidates.begin(), &kCudaByteGemmRules);
}

}  // namespace

std::vector<const SkeletonRules*> product_schedules(const Problem& problem, Variant variant,
                                                    std::size_t most) {
  std::vector<const SkeletonRules*> schedules;
  std::vector<const SkeletonRules*> candidates = candidates_for(problem);
  add_other_gemms(problem, candidates);
  for (const SkeletonRules* rules : candidates) {
    if (schedules.size() < most && (rules->applies == nullptr || rules->applies(problem, variant)))
      schedules.push_back(rules);
  }
  return schedules;
}

}  // namespace ks
