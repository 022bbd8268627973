#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <tuple>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/report.h"
#include "runtime/store/store.h"

namespace ks::cli {
namespace {

Json to_json(const Winner& winner) {
  return {{"name", winner.label},
          {"kernel", winner.key.kernel},
          {"skeleton", winner.skeleton},
          {"model", winner.key.device},
          {"threads", winner.key.threads},
          {"bucket", winner.key.bucket},
          {"sizes", winner.sizes},
          {"config", winner.config},
          {"vector_type", winner.vector_type},
          {"seconds", winner.seconds},
          {"default_seconds", winner.default_seconds},
          {"estimated", winner.estimated},
          {"pinned", winner.pinned}};
}

std::string device_of(const Winner& winner) {
  const TuningKey& key = winner.key;
  return key.threads > 0 ? key.device + ", " + format_count(key.threads, "thread") : key.device;
}

void print(const std::vector<Winner>& winners) {
  std::map<std::string, std::vector<Winner>> by_device;
  for (const Winner& winner : winners) by_device[device_of(winner)].push_back(winner);
  for (const auto& [device, group] : by_device) {
    print_line();
    print_line(device, Style::Bold);
    Table table("<<<>><<");
    table.add({"name", "kernel", "sizes", "default", "best", "vector", "config"}, Style::Faint);
    for (const Winner& winner : group) {
      table.add({winner.label, winner.skeleton + " " + winner.key.kernel.substr(0, 8),
                 winner.sizes.empty() ? "fixed" : format_shape(winner.sizes),
                 describe_time(winner.default_seconds, winner.estimated),
                 describe_time(winner.seconds, winner.estimated), winner.vector_type,
                 to_string(winner.config) + (winner.pinned ? " (pinned)" : "")});
    }
    table.print();
  }
  if (std::ranges::any_of(winners, &Winner::estimated)) print_line(kEstimateNote, Style::Faint);
}

}  // namespace

bool db_list(const CommonOptions& common) {
  const std::shared_ptr<Store> store = Store::open(common.db);
  // Asking a store would make its file, even at a mistyped path.
  const bool exists = access(store->path().c_str(), F_OK) == 0 || errno != ENOENT;
  std::vector<Winner> winners = exists ? store->winners() : std::vector<Winner>();
  const StoreTotals totals = exists ? store->totals() : StoreTotals();
  if (!store->problem().empty()) throw std::runtime_error(store->problem());

  if (!common.device.empty()) {
    const std::string model = open_device(common.device)->info().model;
    std::erase_if(winners, [&](const Winner& winner) { return winner.key.device != model; });
  }
  std::ranges::sort(winners, {}, [](const Winner& w) { return std::tie(w.label, w.sizes, w.key); });

  if (common.json) {
    Json rows = Json::array();
    for (const Winner& winner : winners) rows.push_back(to_json(winner));
    print_json({{"db", store->path()}, {"totals", totals_json(totals)}, {"winners", rows}});
  } else {
    print_line(store->path(), Style::Bold);
    print_line(exists ? describe_totals(totals) : "There is no such file yet.");
    print(winners);
  }
  return true;
}

}  // namespace ks::cli
