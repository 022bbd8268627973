// A few rows times packed matrices, on CUDA. A block takes half a panel of each, and four
// neighbouring threads a chunk of it. Its own parameters:
//
//   vectors  that a thread multiplies at once
//   block    threads, which share out the chunks

#include <algorithm>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/packed.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

constexpr int kColumnsOfAThread = 4;
constexpr int kColumnsOfABlock = kPanelColumns / 2;
constexpr std::int64_t kThreadsInAChunk = kColumnsOfABlock / kColumnsOfAThread;

// The general variant is seldom run, and this compiles far sooner than a gemm.
bool applies(const Problem& problem, Variant variant) {
  return variant == Variant::General ||
         are_few(ProductShape(problem).rows.count, problem, variant) || PackedProduct(problem).rows;
}

SearchSpace space_of(const Problem&) {
  return {{"vectors", powers_of_two(1, kMostVectors)}, {"block", powers_of_two(kWarp, 256)}};
}

std::string objection(const Problem&, const Config&) { return {}; }

Config default_of(const Problem& problem, Variant variant) {
  const ProductShape shape(problem);
  const std::int64_t rows = variant == Variant::General
                                ? std::min<std::int64_t>(shape.rows.count.range().max, 2)
                                : vector_count(problem, shape);
  const std::int64_t chunks = shape.size_k.constant() / kChunkK;
  return {{"vectors", round_up_to_power_of_two(rows)},
          {"block", std::clamp<std::int64_t>(
                        round_up_to_power_of_two(kThreadsInAChunk * chunks / 2), kWarp, 256)}};
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const PackedProduct packed(writer.problem());
  const Expr& rows = packed.shape.rows.count;
  if (!packed.rows && writer.variant() == Variant::Guarded) guard_vectors(writer, rows);
  Schedule schedule = packed.write(writer, body, kColumnsOfAThread, 1, 0);
  for (const Contraction::Right& right : packed.product.rights)
    writer.note_magnitude(
        writer.kernel().buffers[packed.values[right.factor.packing.value().words].buffer].size);

  const auto block = static_cast<int>(config.at("block"));
  const std::int64_t vectors = config.at("vectors");
  schedule.constants.insert(schedule.constants.end(), {{"kBlock", block}, {"kVectors", vectors}});
  schedule.resident_blocks = 1;
  // For each matrix, a table and the sums of each warp.
  const std::int64_t floats = 256 + block / kWarp * vectors * kColumnsOfABlock;
  set_phases(schedule, {{.tasks = ceil_div(rows, vectors) *
                                  ceil_div(packed.shape.columns.count, kColumnsOfABlock),
                         .threads = block,
                         .shared_bytes = 4 * floats * std::ssize(packed.product.rights)}});
  return schedule;
}

}  // namespace

const ScheduleRules kCudaPackedRules = {space_of, default_of, objection, write, applies};

}  // namespace ks
