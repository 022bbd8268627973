#include "tuner/library_choice.h"

#include <stdexcept>

#include "runtime/program/tuning_key.h"
#include "runtime/support/digest.h"
#include "tuner/measure/statistics.h"

namespace ks {
namespace {

constexpr const char* kChoice = "choice";

TuningKey key_for(const DeviceInfo& device, std::string_view work) {
  return {.kernel = digest({kChoice, work}),
          .device = device.model,
          .threads = tuning_threads(device.target)};
}

Config config_for(bool ours) { return {{"ours", ours}}; }

}  // namespace

bool is_library_choice(const Winner& winner) { return winner.kind == kChoice; }

bool is_ours(const Winner& choice) { return choice.config == config_for(true); }

std::optional<bool> is_ours(Store& store, const DeviceInfo& device, std::string_view work) {
  const std::optional<Winner> winner = store.find_winner(key_for(device, work));
  return winner ? std::optional(is_ours(*winner)) : std::nullopt;
}

bool settle(Store& store, const DeviceInfo& device, std::string_view work,
            const LibraryRace& race) {
  if (race.ours.empty() || race.library.empty()) throw std::invalid_argument("a race needs times");
  const auto times = [&](bool ours) -> const auto& { return ours ? race.ours : race.library; };
  const auto measured = [&](bool ours) {
    const double seconds = median(times(ours));
    return Measurement{.config = config_for(ours),
                       .seconds = seconds,
                       .spread = seconds > 0 ? interquartile_range(times(ours)) / seconds : 0};
  };

  const bool usual = race.ours_by_default;
  const bool ours = is_clearly_ahead(times(!usual), times(usual), false) ? !usual : usual;
  const TuningKey key = key_for(device, work);
  for (const bool side : {usual, !usual}) store.put_measurement(key, measured(side));
  const Measurement best = measured(ours);
  store.put_winner({.key = key,
                    .config = best.config,
                    .seconds = best.seconds,
                    .default_seconds = measured(usual).seconds,
                    .spread = best.spread,
                    .label = race.label,
                    .kind = kChoice,
                    .bytes_moved = race.bytes_moved});
  return ours;
}

}  // namespace ks
