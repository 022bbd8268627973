// Attention on the CPU, for more than a few queries.

#include <algorithm>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/attention.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

SearchSpace space_of(const Problem& problem) {
  SearchSpace space{{"registers", powers_of_two(1, 4)},
                    {"lines", {4, 6, 8, 12}},
                    {"rows", powers_of_two(64, 256)},
                    {"keys", powers_of_two(48, 192)}};
  add_threads(problem, space);
  return space;
}

std::string objection(const Problem& problem, const Config& config) {
  const bool fits = config.at("registers") * (config.at("lines") + 1) < register_count(problem);
  return fits ? "" : "registers x lines needs more registers than a core has";
}

Config default_of(const Problem& problem, Variant) {
  const AttentionShape shape(problem);
  const std::int64_t rows = (shape.batches() * shape.rows()).evaluate(problem.sizes);
  // A tile's queries and outputs should stay in a core's own cache.
  const std::int64_t most =
      shape.size(shape.feature_axis) + shape.size(shape.output_axis) > 256 ? 128 : 256;
  return {{"registers", 2},
          {"lines", register_count(problem) == 32 ? 12 : 6},
          {"rows", powers_of_two(64, std::min(rows / 8 / problem.target.processors, most)).back()},
          {"keys", 96},
          {"threads", problem.target.processors}};
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const AttentionShape shape(writer.problem());
  const int lanes = writer.problem().target.register_bytes / 4;
  Schedule schedule =
      write_attention(writer, shape, "attention", {lanes, lanes, lanes}, config, body);
  schedule.header = "attention.h";
  schedule.constants.insert(
      schedule.constants.end(),
      {{"kLanes", lanes}, {"kRegisters", config.at("registers")}, {"kLines", config.at("lines")}});
  set_phases(schedule,
             {{.tasks = shape.tiles(config), .threads = static_cast<int>(config.at("threads"))}});
  return schedule;
}

}  // namespace

const ScheduleRules kCpuAttentionRules = {space_of, default_of, objection, write};

}  // namespace ks
