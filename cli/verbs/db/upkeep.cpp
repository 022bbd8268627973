// `db verify` and `db prune`.

#include "runtime/store/upkeep.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/db/winners.h"
#include "runtime/store/binaries.h"

namespace ks::cli {
namespace {

constexpr double kCentury = 100 * 365 * 86400.0;

void require_file(const Store& store) {
  if (!has_file(store)) throw std::invalid_argument(store.path() + ": there is no such store");
}

}  // namespace

bool db_verify(const CommonOptions& common) {
  Store store(common.db, Store::Purpose::Inspect);
  require_file(store);
  const std::vector<std::string> faults = verify_store(store);
  const StoreTotals totals = store.totals();

  if (common.json) {
    print_json({{"db", store.path()}, {"totals", totals_json(totals)}, {"damage", faults}});
    return faults.empty();
  }
  print_line(store.path(), Style::Bold);
  for (const std::string& fault : faults) print_line("  " + fault, Style::Bad);
  faults.empty() ? print_line("All is sound: " + describe_totals(totals) + ".", Style::Good)
                 : print_line("`kernsmith db prune` clears damage away, and keeps what it can.");
  return faults.empty();
}

bool db_prune(const CommonOptions& common, const PruneArguments& arguments) {
  const double idle = at_place("--unused-for", [&] { return parse_seconds(arguments.unused_for); });
  const PruneLimits limits{
      .binary_bytes = arguments.max_size.empty()
                          ? binary_size_cap()
                          : at_place("--max-size", [&] { return parse_bytes(arguments.max_size); }),
      .idle_seconds = static_cast<std::int64_t>(std::min(idle, kCentury))};
  Store store(common.db);
  require_file(store);
  const std::uintmax_t before = std::filesystem::file_size(store.path());
  const Pruned pruned = prune_store(store, limits);
  const std::uintmax_t after = std::filesystem::file_size(store.path());
  const StoreTotals totals = store.totals();

  if (common.json) {
    print_json({{"db", store.path()},
                {"totals", totals_json(totals)},
                {"removed",
                 {{"binaries", pruned.binaries},
                  {"measurements", pruned.measurements},
                  {"damaged_rows", pruned.damaged_rows}}},
                {"bytes_before", before},
                {"bytes_after", after}});
    return true;
  }
  print_line(store.path(), Style::Bold);
  print_line(fmt::format(
      "Removed {}, {} and {}: from {} to {}.", format_count(pruned.binaries, "compiled kernel"),
      format_count(pruned.measurements, "measurement"),
      format_count(pruned.damaged_rows, "damaged row"), format_bytes(static_cast<double>(before)),
      format_bytes(static_cast<double>(after))));
  print_line("It holds " + describe_totals(totals) + ".");
  return true;
}

}  // namespace ks::cli
