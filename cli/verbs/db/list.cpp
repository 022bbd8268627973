// `db list`.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/verbs/db/winners.h"
#include "tuner/daemon/gains_json.h"

namespace ks::cli {
namespace {

void print_models(const std::vector<ModelGain>& models) {
  if (models.empty()) return;
  print_line();
  print_line("What each model gained", Style::Bold);
  Table table("<<>>>");
  table.add({"name", "device", "kernels tuned", "their share of its time", "their gain"},
            Style::Faint);
  for (const ModelGain& model : models) {
    const std::optional<double> gain = model.gain();
    table.add({model.name, device_text(model.device, model.threads),
               fmt::format("{} of {}", model.tuned, model.kernels),
               fmt::format("about {:.0f}%", 100 * model.tuned_share),
               gain ? fmt::format("{}{:.2f}x", model.estimated ? "~" : "", *gain) : "-"});
  }
  table.print();
}

void print_stale(const Gains& gains) {
  if (gains.stale.empty()) return;
  print_line();
  print_line("Winners that no longer apply", Style::Bold);
  Table table("<<<<");
  table.add({"name", "kernel", "sizes", "why"}, Style::Faint);
  for (const auto& [winner, reason] : gains.stale) {
    table.add({label_of(winner, gains), kernel_of(winner), sizes_of(winner),
               std::string(name_of(reason)) + ": " + explanation_of(reason)});
  }
  table.print();
}

}  // namespace

bool db_list(const CommonOptions& common, const ListArguments& arguments) {
  Store store(common.db, Store::Purpose::Inspect);
  const StoreTotals totals = store.totals();
  const Selection selection(common, arguments.kernels);
  const std::vector<Winner> winners = selection.winners(store);
  const Gains gains = selection.gains(store);
  if (common.json) {
    Json json = {{"db", store.path()},
                 {"totals", totals_json(totals)},
                 {"winners", winners_json(winners, gains)}};
    json.update(gains_json(gains));
    print_json(json);
  } else {
    print_line(store.path(), Style::Bold);
    print_line(has_file(store) ? describe_totals(totals) : "There is no such file yet.");
    print_winners(winners, gains);
    print_models(gains.models);
    print_stale(gains);
  }
  return true;
}

}  // namespace ks::cli
