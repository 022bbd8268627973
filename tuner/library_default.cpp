#include "tuner/library_default.h"

#include <algorithm>
#include <optional>

#include "codegen/ir/factors.h"

namespace ks {
namespace {

constexpr double kFewRows = 8;
// MKL streams a float32 matrix past one row about a tenth faster than we do. Up to this size, that
// gains less than leaving our program for it costs.
constexpr double kLargestMatrixForOneFloatRow = 8 << 20;

// Multiply-adds that take some tens of microseconds.
constexpr double kShortWorkOnACpu = 1 << 23;
constexpr double kShortWorkOnAGpu = 1 << 28;
constexpr double kShortWorkOnTensorCores = 1LL << 31;

struct DenseWork {
  bool is_attention;
  DType dtype;
  double rows;  // Queries, or the lines of the factor that has fewer.
  double multiply_adds;
};

// Nothing for a convolution, or for attention that has become two products, with its scores in
// memory.
std::optional<DenseWork> dense_work(const Graph& graph) {
  const auto is_product = [](const Node& node) {
    return node.kind == NodeKind::Matmul || node.kind == NodeKind::Attention;
  };
  if (std::ranges::count_if(graph.nodes, is_product) != 1) return std::nullopt;
  const Node& node = *std::ranges::find_if(graph.nodes, is_product);
  if (node.is_window) return std::nullopt;
  const DimValues opt = graph.opt_dims();
  const auto size = [&](const Expr& extent) { return static_cast<double>(extent.evaluate(opt)); };

  DenseWork work{.is_attention = node.kind == NodeKind::Attention,
                 .dtype = graph[graph.outputs[0].node].dtype,
                 .rows = size(node.shape.end()[-2]),
                 .multiply_adds = 1};
  for (const Expr& extent : node.shape) work.multiply_adds *= size(extent);
  if (work.is_attention) {
    work.multiply_adds *= 2 * size(graph[node.operands[kKey]].shape.end()[-2]);
  } else {
    work.multiply_adds *= size(summed_sizes(graph, node)[0]);
    work.rows = std::min(work.rows, size(node.shape.back()));
  }
  return work;
}

bool is_measured_ahead(const DenseWork& work, const Target& target) {
  // Only x86 with AVX2 or more has been measured.
  if (target.is_cuda() || !target.has_fma()) return false;
  if (work.dtype == DType::Float32) {
    if (work.is_attention) return true;
    if (work.rows > 1) return work.rows <= kFewRows;
    return work.multiply_adds * size_of(work.dtype) <= kLargestMatrixForOneFloatRow;
  }
  // The library is slow at half types unless the processor multiplies them.
  const bool is_native =
      target.has_amx || (work.dtype == DType::BFloat16 && target.multiplies_bfloat16);
  return work.rows <= kFewRows || !is_native;
}

// A few rows take the time of reading the matrix, whoever does it.
bool is_short(const DenseWork& work, const Target& target) {
  const double most = !target.is_cuda()              ? kShortWorkOnACpu
                      : work.dtype == DType::Float32 ? kShortWorkOnAGpu
                                                     : kShortWorkOnTensorCores;
  return work.rows <= kFewRows || work.multiply_adds <= most;
}

}  // namespace

bool is_ours_by_default(const Graph& graph, const Target& target, Goal goal) {
  const std::optional<DenseWork> work = dense_work(graph);
  if (!work || !is_floating(work->dtype) || work->dtype == DType::Float64) return false;
  return is_measured_ahead(*work, target) || (goal == Goal::LowOverhead && is_short(*work, target));
}

}  // namespace ks
