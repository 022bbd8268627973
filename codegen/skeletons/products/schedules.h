#pragma once

// The schedules of products and of attention. Each has a file here and a template of its own.

#include <vector>

#include "codegen/skeletons/skeleton.h"

namespace ks {

extern const SkeletonRules kCpuPackedRules;
extern const SkeletonRules kCudaPackedRules;
extern const SkeletonRules kCpuIntegerGemvRules;
extern const SkeletonRules kCpuQuantizedGemvRules;
extern const SkeletonRules kCudaIntegerGemvRules;
extern const SkeletonRules kCudaQuantizedGemvRules;
extern const SkeletonRules kCudaMmaGemvRules;
extern const SkeletonRules kGemvRules;
extern const SkeletonRules kCpuColumnGemvRules;
extern const SkeletonRules kCudaColumnGemvRules;
extern const SkeletonRules kCpuGemmRules;
extern const SkeletonRules kCpuConvolutionRules;
extern const SkeletonRules kCudaGemmRules;
extern const SkeletonRules kCudaByteGemmRules;
extern const SkeletonRules kCudaDecodeFirstRules;
extern const SkeletonRules kCudaWgmmaGemmRules;
extern const SkeletonRules kCpuDecodingRules;
extern const SkeletonRules kCpuAttentionRules;
extern const SkeletonRules kCudaDecodingRules;
extern const SkeletonRules kCudaAttentionRules;

// On CUDA: whether writing the matrix out costs less than decoding it for each tile of rows.
bool is_quicker_decoded_first(const Problem& problem);

// On CUDA: whether mma_gemv, if it applies, beats the gemvs. For one or two rows it must decode in
// pairs.
bool is_quicker_on_tensor_cores(const Problem& problem);

// The first `most` of those that apply, best first. There is always one.
std::vector<const SkeletonRules*> product_schedules(const Problem& problem, Variant variant,
                                                    std::size_t most);

}  // namespace ks
