#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "runtime/bundle/make_bundle.h"

namespace ks {
namespace {

// An architecture stands for the device here that has it, if there is one.
Destination destination_named(const std::string& name, const std::string& gpu) {
  if (name == "cpu" || name.starts_with("cuda") || name.starts_with("sim")) {
    return Destination::of(open_device(name));
  }
  const Destination typical = Destination::typical(name);
  const auto here = open_device(typical.device.target.is_cuda() ? gpu : "cpu");
  return architecture_of(here->info()) == architecture_of(typical.device) ? Destination::of(here)
                                                                          : typical;
}

void take_winners_of(const std::string& model, Store& store, DeviceInfo& device) {
  std::set<std::string> models;
  int threads = 0;
  for (const Winner& winner : store.winners()) {
    const bool is_for_cuda = winner.key.threads == 0;
    if (winner.estimated != device.estimated || is_for_cuda != device.target.is_cuda()) continue;
    models.insert(winner.key.device);
    if (winner.key.device == model) threads = std::max(threads, winner.key.threads);
  }
  if (!models.contains(model)) {
    throw std::invalid_argument(
        fmt::format("the store has no winners of '{}' for this kind of device; {}", model,
                    models.empty() ? "it has none of any model"
                                   : fmt::format("it has some of: {}", fmt::join(models, ", "))));
  }
  device.model = model;
  if (threads > 0) device.target.processors = threads;
}

}  // namespace

std::vector<Destination> destinations_named(std::span<const std::string> architectures,
                                            const std::string& device, Store& store) {
  if (architectures.empty()) return {Destination::of(open_device(device))};
  std::vector<Destination> destinations;
  std::set<std::string> seen;
  for (const std::string& given : architectures) {
    try {
      const std::size_t sign = given.find('=');
      Destination destination = destination_named(given.substr(0, sign), device);
      if (sign != given.npos) take_winners_of(given.substr(sign + 1), store, destination.device);
      if (const std::string name = architecture_of(destination.device); !seen.insert(name).second) {
        throw std::invalid_argument(fmt::format("{} is given twice", name));
      }
      destinations.push_back(std::move(destination));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(fmt::format("--arch {}: {}", given, error.what()));
    }
  }
  return destinations;
}

}  // namespace ks
