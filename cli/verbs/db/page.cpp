// `report`.

#include "cli/page/page.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "cli/page/ceiling.h"
#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/db/winners.h"
#include "tuner/library_choice.h"

namespace ks::cli {
namespace {

RacedProduct race_of(const Winner& choice, const std::vector<Measurement>& sides) {
  const auto loser = std::ranges::find_if(
      sides, [&](const Measurement& side) { return side.config != choice.config; });
  RacedProduct race{choice.label, is_ours(choice), choice.seconds,
                    loser == sides.end() ? 0 : loser->seconds};
  if (!race.is_ours) std::swap(race.our_seconds, race.library_seconds);
  return race;
}

// Measured devices come first, and on each the slowest kernels, since those matter most.
std::vector<DeviceSection> gather(Store& store, std::vector<Winner> winners, const Gains& gains) {
  std::ranges::stable_sort(winners, std::greater(), &Winner::seconds);
  std::map<std::pair<bool, std::string>, DeviceSection> by_device;
  const auto section_of = [&](const Winner& winner) -> DeviceSection& {
    return by_device[{winner.estimated, device_text(winner.key.device, winner.key.threads)}];
  };
  for (const StaleWinner& stale : gains.stale) section_of(stale.winner).stale.push_back(stale);
  for (const Winner& winner : winners) {
    DeviceSection& section = section_of(winner);
    if (is_library_choice(winner)) {
      section.races.push_back(race_of(winner, store.measurements(winner.key)));
    } else {
      section.kernels.push_back({winner, label_of(winner, gains), store.measurements(winner.key)});
    }
  }
  std::vector<DeviceSection> sections;
  for (auto& [device, section] : by_device) {
    std::tie(section.estimated, section.name) = device;
    for (const ModelGain& model : gains.models) {
      if (device_text(model.device, model.threads) == section.name) section.models.push_back(model);
    }
    measure_ceilings(sections.emplace_back(std::move(section)));
  }
  return sections;
}

}  // namespace

bool report(const CommonOptions& common, const ReportArguments& arguments) {
  Store store(common.db, Store::Purpose::Inspect);
  const Selection selection(common, arguments.kernels);
  const std::vector<Winner> winners = selection.winners(store);
  // The page is for passing on, so it leaves out the folders.
  const std::string source = store.path().substr(store.path().rfind('/') + 1);
  write_output(common, arguments.output,
               render_page(gather(store, winners, selection.gains(store)), source));

  const std::int64_t kernels = std::ranges::count_if(winners, std::not_fn(is_library_choice));
  if (common.json) {
    print_json({{"file", arguments.output}, {"kernels", kernels}});
  } else {
    print_line(
        fmt::format("Wrote {}, with {}.", arguments.output, format_count(kernels, "tuned kernel")));
  }
  return true;
}

}  // namespace ks::cli
