// Attention on the CPU, for a few queries.

#include <algorithm>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/attention.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kMostRows = 4;
constexpr std::int64_t kKeysWorthASplit = 256;
// Few, since the weights of a layer have pushed its keys out of the caches.
constexpr std::int64_t kElementsWorthAThread = 4096;

bool applies(const Problem& problem, Variant variant) {
  return are_few(AttentionShape(problem).rows(), problem, variant);
}

SearchSpace space_of(const Problem& problem) {
  const AttentionShape shape(problem);
  SearchSpace space{
      {"rows", {1, 2, 3, kMostRows}}, {"keys", powers_of_two(16, 256)}, key_splits(shape)};
  std::erase_if(space[0].values, [&](std::int64_t rows) {
    return rows > std::max<std::int64_t>(shape.rows().range().max, 1);
  });
  add_tile_and_threads(problem, space);
  return space;
}

std::string objection(const Problem&, const Config&) { return {}; }

Config default_of(const Problem& problem, Variant) {
  const std::int64_t rows = std::clamp<std::int64_t>(
      AttentionShape(problem).rows().evaluate(problem.sizes), 1, kMostVectors);
  Config config{{"rows", rows <= kMostRows ? rows : (rows + 1) / 2}, {"keys", 64}};
  choose_thread_parameters(problem, config);
  config["tile"] = kElementsWorthAThread;
  // With only a few tasks each, threads should have equally many.
  const std::int64_t threads = problem.target.processors;
  const bool is_even = AttentionShape(problem).tiles(config).evaluate(problem.sizes) % threads == 0;
  config["splits"] =
      choose_key_splits(problem, config, (is_even ? 2 : 4) * threads, kKeysWorthASplit);
  return config;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const AttentionShape shape(writer.problem());
  guard_vectors(writer, shape.rows());
  const int lanes = writer.problem().target.register_bytes / size_of(shape.element);
  Schedule schedule =
      write_attention(writer, shape, "decoding", {lanes, lanes, lanes}, config, body);
  schedule.header = "decoding.h";

  const std::int64_t splits = config.at("splits");
  const std::int64_t outputs = shape.size(shape.output_axis);
  const Expr work = ceil_div(shape.keys(), splits) * (shape.size(shape.feature_axis) + outputs) *
                    config.at("rows");
  std::vector<Launch> launches{cpu_launch(config, shape.tiles(config) * splits, work)};
  if (splits > 1)
    launches.push_back(cpu_launch(config, shape.batches() * shape.rows(), splits * outputs));
  set_phases(schedule, std::move(launches));
  return schedule;
}

}  // namespace

const ScheduleRules kCpuDecodingRules = {space_of, default_of, objection, write, applies};

}  // namespace ks
