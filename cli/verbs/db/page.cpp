// `report`.

#include "cli/page/page.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/page/ceiling.h"
#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/db/winners.h"

namespace ks::cli {
namespace {

// Measured devices come first, and on each the slowest kernels, since those matter most.
std::vector<DeviceSection> gather(Store& store, std::vector<Winner> winners) {
  std::ranges::stable_sort(winners, std::greater(), &Winner::seconds);
  std::map<std::pair<bool, std::string>, std::vector<TunedKernel>> by_device;
  for (const Winner& winner : winners) {
    by_device[{winner.estimated, device_of(winner)}].push_back(
        {winner, store.measurements(winner.key)});
  }
  std::vector<DeviceSection> sections;
  for (auto& [device, kernels] : by_device) {
    measure_ceilings(sections.emplace_back(DeviceSection{
        .name = device.second, .estimated = device.first, .kernels = std::move(kernels)}));
  }
  return sections;
}

}  // namespace

bool report(const CommonOptions& common, const ReportArguments& arguments) {
  Store store(common.db, Store::Purpose::Inspect);
  const std::vector<Winner> winners = Selection(common, arguments.kernels).winners(store);
  // The page is for passing on, so it leaves out the folders.
  const std::string source = store.path().substr(store.path().rfind('/') + 1);
  write_output(common, arguments.output, render_page(gather(store, winners), source));

  if (common.json) {
    print_json({{"file", arguments.output}, {"kernels", winners.size()}});
  } else {
    print_line(fmt::format("Wrote {}, with {}.", arguments.output,
                           format_count(std::ssize(winners), "tuned kernel")));
  }
  return true;
}

}  // namespace ks::cli
