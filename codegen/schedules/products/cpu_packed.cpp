// Any count of rows times packed matrices, on the CPU. A first launch stages the rows. In the
// second, a task is a block of them times a panel of each matrix. Its own parameters:
//
//   vectors   rows whose sums stay in registers
//   rows      in a block, which stays in the second cache
//   prefetch  how many bytes ahead it asks for each stream of codes

#include <fmt/core.h>

#include <algorithm>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/packed.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

constexpr std::int64_t kRowsInEveryTile = 48;  // Every count of vectors divides it.
constexpr std::int64_t kCachedRowBytes = 384 << 10;
constexpr std::int64_t kMostGroupsInAStretch = 32;
constexpr std::int64_t kRowsInASmallTile = 4;

// As the templates' StagedChunk.
std::int64_t staged_row_bytes(const PackedProduct& packed) {
  const std::int64_t size_k = packed.shape.size_k.constant();
  return packed.rows ? size_k + 12 * size_k / packed.group() : 4 * size_k;
}

SearchSpace space_of(const Problem& problem) {
  SearchSpace space{{"vectors", {4, 6, 8, 12}},
                    {"rows", powers_of_two(kRowsInEveryTile, 8 * kRowsInEveryTile)},
                    {"prefetch", {0, 512, 1024, 2048}}};
  add_tile_and_threads(problem, space);
  return space;
}

std::string objection(const Problem&, const Config&) { return {}; }

Config default_of(const Problem& problem, Variant) {
  const std::int64_t cached = kCachedRowBytes / staged_row_bytes(PackedProduct(problem));
  return {{"vectors", register_count(problem) == 32 ? 12 : kRowsInASmallTile},
          {"rows", powers_of_two(kRowsInEveryTile, std::min(cached, 8 * kRowsInEveryTile)).back()},
          {"prefetch", 1024},
          {"tile", 1 << 14},
          {"threads", problem.target.processors}};
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const PackedProduct packed(writer.problem());
  const Expr& rows = packed.shape.rows.count;
  const std::int64_t size_k = packed.shape.size_k.constant();
  const std::int64_t stretches = (size_k / packed.group() - 1) / kMostGroupsInAStretch + 1;
  const std::int64_t stretch = (size_k / kChunkK - 1) / stretches + 1;
  Schedule schedule = packed.write(writer, body, kPanelColumns, kPanelColumns,
                                   config.at("prefetch") == 0 ? 0 : stretch * kChunkK);
  const std::int64_t vectors = config.at("vectors");
  schedule.constants.insert(schedule.constants.end(),
                            {{"kVectors", vectors},
                             {"kRows", config.at("rows")},
                             {"kMostRows", std::min(rows.range().max, vectors)},
                             {"kStretch", stretch},
                             {"kPrefetch", config.at("prefetch")}});
  schedule.scratch_bytes = (rows + kRowsInASmallTile - 1) * staged_row_bytes(packed);
  const Packing& packing = packed.product.rights[0].factor.packing.value();
  schedule.staged_form = fmt::format("packed {} {} {}", vectors, packed.rows ? packed.group() : 0,
                                     packed.rows ? packing.zero_point.value() : 0);
  const Expr work = size_k * kPanelColumns * std::ssize(packed.product.rights) *
                    ceil_div(rows, kRowsInASmallTile);
  set_phases(schedule, {cpu_launch(config, rows, size_k),
                        cpu_launch(config,
                                   ceil_div(rows, config.at("rows")) *
                                       ceil_div(packed.shape.columns.count, kPanelColumns),
                                   work)});
  return schedule;
}

}  // namespace

const ScheduleRules kCpuPackedRules = {space_of, default_of, objection, write};

}  // namespace ks
