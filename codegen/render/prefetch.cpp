#include "codegen/render/prefetch.h"

#include <fmt/core.h>

#include <optional>
#include <set>
#include <string>

#include "codegen/render/functor_writer.h"

namespace ks {
namespace {

constexpr std::int64_t kElementsAhead = 2048;

std::optional<Window> window_of(const LaneFacts& facts, const Access& access) {
  const Pattern pattern = facts.pattern_of(access);
  if (pattern == Pattern::Packed && access.load != kNoValue)
    return facts.window(facts[access.load].window);
  const std::optional<Spread> spread = facts.spread_of(facts.place(access.offset));
  if (pattern != Pattern::Contiguous || !spread) return std::nullopt;
  return Window{access.buffer, spread->base, spread->offsets[0], spread->width};
}

}  // namespace

Lead lead_along_line(const Layout& layout) { return {kPacket, kElementsAhead / layout.width}; }

Code prefetches(KernelWriter& writer, const LaneFacts& facts, Lead lead, bool streaming,
                double least_share) {
  const Problem& problem = writer.problem();
  const double least_bytes = least_share * static_cast<double>(bytes_moved(problem));
  const auto ahead = [&](const Atom& variable) {
    const std::string name = loop_variable(variable);
    return variable.id == lead.loop ? fmt::format("({} + {})", name, lead.steps) : name;
  };

  Code code;
  std::set<std::string> written;
  for (const Access& access : facts.kernel().accesses()) {
    if (streaming && access.load == kNoValue) continue;
    if (facts.kernel().footprint(access, problem.sizes) < least_bytes) continue;
    const std::optional<Window> window = window_of(facts, access);
    if (!window || window->base.uses(AtomKind::Indirect)) continue;
    std::string call = fmt::format("prefetch<{}>(b{} + ({}));", window->count, access.buffer,
                                   writer.print(window->base + window->first, ahead));
    if (written.insert(call).second) code.line(std::move(call));
  }
  return code;
}

}  // namespace ks
