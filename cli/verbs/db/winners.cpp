#include "cli/verbs/db/winners.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <tuple>

#include "cli/io/files.h"
#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "runtime/store/usage.h"
#include "runtime/support/system.h"
#include "tuner/library_choice.h"

namespace ks::cli {
namespace {

// Fewer digits could be a descriptor's name that happens to start some hash.
constexpr std::size_t kShortestHash = 6;

bool is_named(const std::string& name, const std::string& label, const TuningKey& key) {
  return name == label || (name.size() >= kShortestHash && key.kernel.starts_with(name));
}

std::string config_text(const Winner& winner) {
  if (!is_library_choice(winner)) return to_string(winner.config);
  return is_ours(winner) ? "runs in Kernsmith" : "runs in PyTorch";
}

}  // namespace

bool has_file(const Store& store) {
  return access(store.path().c_str(), F_OK) == 0 || errno != ENOENT;
}

void require_sound(const Store& store) {
  if (!store.problem().empty()) throw std::runtime_error(store.path() + ": " + store.problem());
}

void write_output(const CommonOptions& common, const std::string& path, std::string_view text) {
  const std::string database = real_path(Store(common.db).path());
  if (!database.empty() && real_path(path) == database) {
    throw std::invalid_argument(fmt::format("--output: {} is the store itself", path));
  }
  OutputFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

Selection::Selection(const CommonOptions& common, KernelNames names)
    : model_(common.device.empty() ? "" : open_device(common.device)->info().model),
      names_(std::move(names)) {}

bool Selection::includes(const std::string& label, const TuningKey& key) const {
  const auto matches = [&](const std::string& name) { return is_named(name, label, key); };
  return (model_.empty() || key.device == model_) &&
         (names_.empty() || std::ranges::any_of(names_, matches));
}

std::vector<Winner> Selection::winners(Store& store) const {
  std::vector<Winner> winners = store.winners();
  if (has_file(store)) require_sound(store);
  std::erase_if(winners, [&](const Winner& w) { return !includes(w.label, w.key); });
  for (const std::string& name : names_) {
    const auto matches = [&](const Winner& w) { return is_named(name, w.label, w.key); };
    if (std::ranges::any_of(winners, matches)) continue;
    throw std::invalid_argument(
        fmt::format("'{}' is neither the name nor the kernel of a winner{} (see `db list`)", name,
                    model_.empty() ? "" : " on " + model_));
  }
  std::ranges::sort(winners, {}, [](const Winner& w) { return std::tie(w.label, w.sizes, w.key); });
  return winners;
}

Gains Selection::gains(Store& store) const {
  Gains gains = gains_of(store);
  std::erase_if(gains.models, [&](const ModelGain& model) {
    return !includes(model.name, {.device = model.device});
  });
  std::erase_if(gains.stale, [&](const StaleWinner& stale) {
    return !includes(stale.winner.label, stale.winner.key);
  });
  return gains;
}

std::string label_of(const Winner& winner, const Gains& gains) {
  return display_name(winner.label, gains.operation(winner.key));
}

std::string kernel_of(const Winner& winner) {
  return winner.kind + " " + winner.key.kernel.substr(0, 8);
}

std::string sizes_of(const Winner& winner) {
  return winner.sizes.empty() ? "fixed" : format_shape(winner.sizes);
}

std::string device_text(const std::string& model, int threads) {
  return threads > 0 ? model + ", " + format_count(threads, "thread") : model;
}

Json winners_json(const std::vector<Winner>& winners, const Gains& gains) {
  Json rows = Json::array();
  for (const Winner& winner : winners) {
    rows.push_back({{"name", winner.label},
                    {"operation", gains.operation(winner.key)},
                    {"kernel", winner.key.kernel},
                    {"skeleton", winner.kind},
                    {"model", winner.key.device},
                    {"threads", winner.key.threads},
                    {"bucket", winner.key.bucket},
                    {"sizes", winner.sizes},
                    {"config", winner.config},
                    {"vector_type", winner.vector_type},
                    {"seconds", winner.seconds},
                    {"default_seconds", winner.default_seconds},
                    {"estimated", winner.estimated},
                    {"pinned", winner.pinned},
                    {"base", winner.from_base}});
  }
  return rows;
}

void print_winners(const std::vector<Winner>& winners, const Gains& gains) {
  std::map<std::string, std::vector<Winner>> by_device;
  for (const Winner& winner : winners)
    by_device[device_text(winner.key.device, winner.key.threads)].push_back(winner);
  for (const auto& [device, group] : by_device) {
    print_line();
    print_line(device, Style::Bold);
    Table table("<<<>><<");
    table.add({"name", "kernel", "sizes", "default", "best", "vector", "config"}, Style::Faint);
    for (const Winner& winner : group) {
      table.add({label_of(winner, gains), kernel_of(winner), sizes_of(winner),
                 describe_time(winner.default_seconds, winner.estimated),
                 describe_time(winner.seconds, winner.estimated), winner.vector_type,
                 config_text(winner) + (winner.pinned ? " (pinned)" : "") +
                     (winner.from_base ? " (base)" : "")});
    }
    table.print();
  }
  if (std::ranges::any_of(winners, &Winner::estimated)) print_line(kEstimateNote, Style::Faint);
}

}  // namespace ks::cli
