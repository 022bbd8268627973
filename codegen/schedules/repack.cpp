// The repack schedule: it lays a constant matrix out as ir/packing.h says, once. A task is a panel
// on the CPU, and a chunk of one column for each thread on CUDA. It has no parameters.

#include <fmt/core.h>

#include <numeric>

#include "codegen/schedules/products/repetition.h"
#include "codegen/schedules/products/writer.h"
#include "codegen/schedules/rules.h"

namespace ks {
namespace {

constexpr std::int64_t kLongestRepackedPeriod = 512;
constexpr int kRepackingBlock = 128;

SearchSpace repack_space(const Problem&) { return {}; }
Config repack_default(const Problem&, Variant) { return {}; }
std::string repack_objection(const Problem&, const Config&) { return {}; }

Schedule write_repack(KernelWriter& writer, const Config&, Code& body) {
  const Kernel& kernel = writer.kernel();
  const auto along_k = [&](int width) {
    return lay_out(kernel, width, kernel.line_axes, {}, kernel.lane_axes);
  };
  std::vector<int> checks(kernel.checks.size());
  std::iota(checks.begin(), checks.end(), 0);
  const Write& codes = kernel.stores[0];
  const std::int64_t period = repetition_along(kernel.lane_axes[0], kernel.values, {codes.value},
                                               writer.problem(), kLongestRepackedPeriod)
                                  .period;
  const std::int64_t phases = period / std::gcd<std::int64_t>(period, kChunkK);

  ProductWriter functors(writer, kernel.values, body);
  functors.packets_in_phases("codes", codes.value, along_k(kChunkK), checks, kPacket,
                             phases * kChunkK <= kLongestRepackedPeriod ? phases : 1, 0);
  const std::int64_t columns = element_count(kernel.extents(kernel.line_axes)).constant();
  const std::int64_t size_k = kernel.shape.back().constant();
  const std::int64_t panels = (columns - 1) / kPanelColumns + 1;
  const std::int64_t chunks = panels * kPanelColumns * (size_k / kChunkK);
  const std::int64_t pitch = stream_pitch(columns, size_k);
  const Expr& words = kernel.buffers[codes.buffer].size;
  writer.note_magnitude(words);

  Code puts;
  puts.line(fmt::format("chunk.template put_codes<{}>(b{}, {}, codes);", words.constant() / pitch,
                        codes.buffer, pitch));
  for (std::size_t i = 1; i < kernel.stores.size(); ++i) {
    const std::string name = fmt::format("shared{}", i);
    functors.packets(name, kernel.stores[i].value, along_k(1));
    puts.line(fmt::format("chunk.template put_groups<{}>(b{}, {});", kernel.groups[i],
                          kernel.stores[i].buffer, name));
  }
  body.block("for_each_chunk<Config>(tasks, [&](const auto& chunk) KS_LAMBDA {", puts, "});");

  Schedule schedule{.header = "repack.h",
                    .width = kChunkK,
                    .constants = {{"kColumns", columns}, {"kSizeK", size_k}, {"kStreaming", 0}}};
  if (writer.problem().target.is_cuda()) {
    schedule.constants.emplace_back("kBlock", kRepackingBlock);
    schedule.launches = {{.tasks = ceil_div(chunks, kRepackingBlock), .threads = kRepackingBlock}};
  } else {
    schedule.launches = {{.tasks = panels, .threads = 0}};
  }
  return schedule;
}

}  // namespace

const ScheduleRules kRepackRules = {repack_space, repack_default, repack_objection, write_repack};

}  // namespace ks
