// `db export` and `db import`.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/io/files.h"
#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/db/winners.h"
#include "runtime/store/exchange.h"
#include "runtime/user/package.h"

namespace ks::cli {
namespace {

Exchange collect(const CommonOptions& common, const ExportArguments& arguments) {
  Store store(common.db, Store::Purpose::Inspect);
  const Selection selection(common, arguments.kernels);
  Exchange exchange{.winners = selection.winners(store)};
  // An empty export from a mistyped path could be shipped unnoticed.
  if (!has_file(store) && exchange.winners.empty()) {
    throw std::invalid_argument(store.path() + ": there is no such store");
  }
  if (arguments.measurements) {
    for (const Winner& winner : exchange.winners) {
      exchange.measurements[winner.key] = store.measurements(winner.key);
    }
  }
  if (arguments.jobs) exchange.jobs = store.jobs();
  std::erase_if(exchange.jobs, [&](const Job& job) {
    return !selection.includes(job.label, job.key) || holds_source(*job.descriptor);
  });
  if (has_file(store)) require_sound(store);
  return exchange;
}

void require_importable(const std::string& text) {
  try {
    parse_exchange(text);
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error(fmt::format(
        "the export could not be imported again: {}. Names and --device export a part, and `db "
        "verify` looks for damage",
        error.what()));
  }
}

Exchange load(const std::string& file, const Selection& selection) {
  Exchange exchange = at_place(file, [&] {
    const std::string text = read_file(file == "-" ? "/dev/stdin" : file, kMostExchangeBytes);
    if (text.starts_with("SQLite format 3")) {
      throw std::invalid_argument(
          "this is a store, not an export: write one with `kernsmith db export --db`");
    }
    return parse_exchange(text);
  });
  const auto is_unwanted = [&](const auto& item) { return !selection.includes("", item.key); };
  std::erase_if(exchange.winners, is_unwanted);
  std::erase_if(exchange.jobs, is_unwanted);
  std::erase_if(exchange.measurements,
                [&](const auto& search) { return !selection.includes("", search.first); });
  return exchange;
}

}  // namespace

bool db_export(const CommonOptions& common, const ExportArguments& arguments) {
  const Exchange exchange = collect(common, arguments);
  const std::string text = to_json(exchange);
  require_importable(text);
  if (arguments.output.empty()) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    return true;
  }

  write_output(common, arguments.output, text);
  if (common.json) {
    print_json({{"file", arguments.output},
                {"winners", exchange.winners.size()},
                {"jobs", exchange.jobs.size()}});
  } else {
    print_line(
        fmt::format("Wrote {}{} to {}.", format_count(std::ssize(exchange.winners), "winner"),
                    arguments.jobs ? " and " + format_count(std::ssize(exchange.jobs), "job") : "",
                    arguments.output));
  }
  return true;
}

bool db_import(const CommonOptions& common, const ImportArguments& arguments) {
  const Selection selection(common, {});
  std::vector<Exchange> exchanges;  // All are checked before any is merged.
  for (const std::string& file : arguments.files) exchanges.push_back(load(file, selection));

  Store store(common.db);
  Json files = Json::array();
  for (std::size_t k = 0; k < exchanges.size(); ++k) {
    const Merged merged = merge(store, exchanges[k]);
    files.push_back({{"file", arguments.files[k]},
                     {"added", merged.added},
                     {"replaced", merged.replaced},
                     {"kept", merged.kept},
                     {"refused", merged.refused},
                     {"measurements", merged.measurements},
                     {"jobs", merged.jobs}});
    if (common.json) continue;
    print_line(fmt::format("{}: {} added, {} replaced, {} kept; {}, {}.", arguments.files[k],
                           format_count(merged.added, "winner"), merged.replaced, merged.kept,
                           format_count(merged.measurements, "new measurement"),
                           format_count(merged.jobs, "new job")));
    if (merged.refused == 0) continue;
    print_line(fmt::format("Refused {} that a search has found wrong.",
                           format_count(merged.refused, "winner")),
               Style::Bad);
  }
  if (common.json) print_json({{"db", store.path()}, {"files", files}});
  return true;
}

}  // namespace ks::cli
