// The tiled form of the map schedule. Its own parameter is `side`, the elements along a tile's
// edge.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/render/functor_writer.h"
#include "codegen/render/prefetch.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/rules.h"

namespace ks {
namespace {

constexpr std::int64_t kMostLanes = 16;
constexpr std::int64_t kStackBytes = 128 << 10;

int widest_access(const Kernel& kernel) {
  int widest = size_of(kernel.buffers[kernel.stores[0].buffer].dtype);
  for (const ValueId load : kernel.staged)
    widest = std::max(widest, size_of(kernel.values[load].dtype));
  return widest;
}

SearchSpace space_of(const Problem& problem) {
  const bool cuda = problem.target.is_cuda();
  SearchSpace space{
      {"width", powers_of_two(cuda ? 1 : 2,
                              cuda ? kWidestAccess / widest_access(problem.kernel) : kMostLanes)},
      {"side", powers_of_two(cuda ? 32 : 16, cuda ? 64 : 128)}};
  if (cuda) space.push_back({"block", powers_of_two(64, 512)});
  add_prefetching(problem, 1, space);
  add_device_parameters(problem, space);
  return space;
}

// On CUDA, narrow elements cross shared memory in pairs if the tile has enough of them.
std::int64_t elements_in_cell(const Problem& problem, const Config& config) {
  const auto is_narrow = [&](ValueId load) {
    return size_of(problem.kernel.values[load].dtype) < 4;
  };
  const std::int64_t side = config.at("side");
  const bool pairs = problem.target.is_cuda() && side >= 64 && config.at("width") >= 2 &&
                     2 * config.at("block") * config.at("width") <= side * side &&
                     std::ranges::all_of(problem.kernel.staged, is_narrow);
  return pairs ? 2 : 1;
}

std::string objection(const Problem& problem, const Config& config) {
  const bool cuda = problem.target.is_cuda();
  const std::int64_t side = config.at("side");
  std::int64_t bytes = 0;
  for (const ValueId load : problem.kernel.staged) {
    bytes += side * (side / elements_in_cell(problem, config) + 1) *
             std::max(size_of(problem.kernel.values[load].dtype), cuda ? 4 : 1);
  }
  if (bytes > (cuda ? kMostSharedBytes : kStackBytes)) return "the tiles do not fit on chip";
  if (cuda && config.at("block") * config.at("width") > side * side)
    return "a tile has fewer packets than the block has threads";
  return {};
}

// Packets lie along the columns where results are written, and along the lines where inputs are
// staged.
struct Orientations {
  Layout writing;
  Layout staging;
};

Orientations orient(const Kernel& kernel, int width) {
  std::vector<int> inner = kernel.lane_axes;
  const std::size_t count = axes_to_collapse(kernel, 1, inner);
  const std::vector<int> outer(inner.begin(), inner.end() - static_cast<std::ptrdiff_t>(count));
  inner.erase(inner.begin(), inner.end() - static_cast<std::ptrdiff_t>(count));
  return {lay_out(kernel, width, kernel.line_axes, outer, inner),
          lay_out(kernel, width, inner, outer, kernel.line_axes)};
}

Config default_of(const Problem& problem, Variant variant) {
  const int widest = widest_access(problem.kernel);
  Config config{{"side", 64}};
  choose_device_parameters(problem, config);
  if (problem.target.is_cuda()) {
    const Layout layout = orient(problem.kernel, 1).writing;
    Guards guards(problem.sizes, true);
    const std::int64_t aligned = guards.multiple_of(
        layout.lines, guards.multiple_of(layout.columns, kWidestAccess / widest));
    config["width"] = variant == Variant::Guarded ? aligned : 1;
    config["block"] = config["width"] < kMostLanes ? 256 : 128;
  } else {
    config["width"] = std::min<std::int64_t>(problem.target.register_bytes / widest, kMostLanes);
    choose_prefetching(problem, 1, config);
    if (config["prefetch"] != 0) config["side"] = 128;
    // Odd lines stream only between the two ends of what a thread takes at a time.
    if (config["stream"] != 0) config["tile"] = kLargestTile;
  }
  while (config["side"] > 32 && !objection(problem, config).empty()) config["side"] /= 2;
  while (!objection(problem, config).empty()) config.at("block") /= 2;
  return config;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Kernel& kernel = writer.kernel();
  const auto width = static_cast<int>(config.at("width"));
  const std::int64_t side = config.at("side");
  const bool streaming = config.at("stream") != 0;
  const auto [writing, staging] = orient(kernel, width);
  const LaneFacts writing_facts(kernel, writing);
  const LaneFacts staging_facts(kernel, staging);

  Code tile;
  FunctorWriter functor(writer, writing_facts, streaming);
  for (std::size_t i = 0; i < kernel.staged.size(); ++i) {
    const ValueId load = kernel.staged[i];
    FunctorWriter reader(writer, staging_facts, false);
    reader.code().line(fmt::format("return {};", reader.packet(load)));
    tile.block(
        fmt::format("const Staged<Config, {0}, {1}> staged{1}(tile, [&](auto at) KS_LAMBDA {{",
                    name_of(kernel.values[load].dtype), i),
        reader.code(), "});");
    functor.define(load, fmt::format("staged{}[at]", i), width);
  }
  functor.write(all_effects(kernel));
  if (value_of(config, "prefetch") != 0) {  // For the next tile, a packet on each side at a time.
    Code& code = functor.code();
    code.append(prefetches(writer, writing_facts, {kPacket, side / width}, streaming));
    code.block("tile.mirror(at, [&](auto at) KS_LAMBDA {",
               prefetches(writer, staging_facts, {kLine, side}, true), "});");
  }
  tile.block("for_each_packet(tile, [&](auto at) KS_LAMBDA {", functor.code(), "});");
  body.block(
      fmt::format("for_each_tile<Config>(tasks, {}, {}, [&](const Tile<Config>& tile) KS_LAMBDA {{",
                  writer.print(writing.lines), writer.print(writing.columns)),
      tile, "});");

  const Expr tiles =
      writing.segments * ceil_div(writing.lines, side) * ceil_div(writing.columns, side);
  Schedule schedule{
      .header = "transpose.h",
      .width = width,
      .constants = {{"kSide", side},
                    {"kTail", writing.has_tail() || staging.has_tail()},
                    {"kRagged", mod(writing.lines, side) != 0 || mod(writing.columns, side) != 0},
                    {"kStreaming", streaming}}};
  if (writer.problem().target.is_cuda()) {
    schedule.constants.emplace_back("kBlock", config.at("block"));
    schedule.constants.emplace_back("kInCell", elements_in_cell(writer.problem(), config));
    schedule.launches = {{tiles, static_cast<int>(config.at("block"))}};
  } else {
    schedule.launches = {cpu_launch(config, tiles, side * side)};
  }
  return schedule;
}

}  // namespace

const ScheduleRules kTransposeRules = {space_of, default_of, objection, write};

}  // namespace ks
