// The best time for each tile and vector width, whatever the other parameters were.

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "cli/page/page.h"
#include "cli/verbs/report.h"

namespace ks::cli {
namespace {

// What each schedule calls the share of the work that goes to one block or thread.
constexpr std::array<std::string_view, 3> kTileNames = {"side", "block", "tile"};
constexpr std::string_view kWidth = "width";
constexpr int kShades = 7;

using Cell = std::pair<std::int64_t, std::int64_t>;  // The row's value, and the column's.

std::int64_t value_of(const Config& config, std::string_view name) {
  const auto found = config.find(name);
  return found == config.end() ? 0 : found->second;
}

// The preferred parameter if the kernel has it, and else the one that took the most values.
std::string choose_axis(const TunedKernel& kernel, std::span<const std::string_view> preferred,
                        std::string_view taken) {
  for (const std::string_view name : preferred) {
    if (name != taken && kernel.winner.config.contains(name)) return std::string(name);
  }
  std::string chosen;
  std::size_t most = 0;
  for (const auto& [name, ignored] : kernel.winner.config) {
    std::set<std::int64_t> values;
    for (const Measurement& tried : kernel.search) values.insert(value_of(tried.config, name));
    if (name == taken || values.size() <= most) continue;
    chosen = name;
    most = values.size();
  }
  return chosen;
}

// The lightest is for twice the best time, or more. Small losses are spread over the most shades.
int shade_of(double seconds, double best) {
  const double loss = std::min(std::log2(seconds / best), 1.0);
  return static_cast<int>(std::lround(std::sqrt(loss) * (kShades - 1)));
}

}  // namespace

Html heat_map(const TunedKernel& kernel) {
  const std::string across = choose_axis(kernel, {&kWidth, 1}, "");
  const std::string down = choose_axis(kernel, kTileNames, across);
  if (down.empty()) return {};
  const auto cell_of = [&](const Config& config) {
    return Cell(value_of(config, down), value_of(config, across));
  };

  std::map<Cell, const Measurement*> cells;
  std::set<std::int64_t> rows;
  std::set<std::int64_t> columns;
  double best = INFINITY;
  for (const Measurement& tried : kernel.search) {
    if (tried.outcome != Measurement::Outcome::Timed || tried.seconds <= 0) continue;
    const Cell cell = cell_of(tried.config);
    const Measurement*& fastest = cells[cell];
    if (!fastest || tried.seconds < fastest->seconds) fastest = &tried;
    rows.insert(cell.first);
    columns.insert(cell.second);
    best = std::min(best, tried.seconds);
  }
  // No search makes such a grid, but an imported file can, and it grows as the square.
  if (rows.size() > 32 || columns.size() > 32) return {};

  Html table;
  table.add(R"(<tr><th class="axes">{} ↓ {} →</th>)", down, across);
  for (const std::int64_t column : columns) table.add(R"(<th scope="col">{}</th>)", column);
  for (const std::int64_t row : rows) {
    table.add(R"(</tr><tr><th scope="row">{}</th>)", row);
    for (const std::int64_t column : columns) {
      const auto found = cells.find({row, column});
      if (found == cells.end()) {
        table.add(R"(<td title="not tried"></td>)");
        continue;
      }
      const Measurement& fastest = *found->second;
      table.add(
          R"(<td class="shade{}{}" title="{}: {}">{:.2f}</td>)", shade_of(fastest.seconds, best),
          found->first == cell_of(kernel.winner.config) ? " won" : "", to_string(fastest.config),
          describe_time(fastest.seconds, fastest.estimated), fastest.seconds / best);
    }
  }
  return Html().add(
      R"(<figure><figcaption>Best time by {} and {}, as a multiple of the fastest</figcaption>)"
      R"(<table class="heat">{}</tr></table></figure>)",
      down, across == kWidth ? "vector width" : across, table);
}

}  // namespace ks::cli
