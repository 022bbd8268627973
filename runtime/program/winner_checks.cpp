#include "runtime/program/winner_checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/render/render.h"

namespace ks {
namespace {

// One that has timed out may only be slow.
bool is_faulty(const Measurement& measurement) {
  return measurement.outcome == Measurement::Outcome::Wrong ||
         measurement.outcome == Measurement::Outcome::Crashed;
}

}  // namespace

bool is_obsolete(const Winner& winner, const Graph& graph, const Step& step, const Target& target) {
  // A user's kernel has a new key whenever its space changes.
  if (winner.pinned || step.role == Step::Role::User) return false;
  const std::vector<int> dims = dims_of(*step.kernel);
  if (winner.sizes.size() != dims.size()) return true;
  DimValues sizes = graph.opt_dims();
  for (std::size_t k = 0; k < dims.size(); ++k) {
    const Dim& dim = graph.dims[dims[k]];
    if (winner.sizes[k] < dim.min || winner.sizes[k] > dim.max) return false;  // We cannot tell.
    sizes[dims[k]] = winner.sizes[k];
  }
  return !objection_to({*step.kernel, target, sizes}, winner.config).empty();
}

bool is_refused(const Winner& winner, Store& store) {
  const auto measured = store.measurements_of(winner.key.kernel, winner.config);
  return !winner.pinned && measured.contains(winner.key) && is_faulty(measured.at(winner.key));
}

std::optional<std::string> refusal_of(const Config& config, const TuningKey& key, Store& store) {
  const auto measured = store.measurements_of(key.kernel, config);
  const bool has_passed_here = std::ranges::any_of(measured, [&](const auto& entry) {
    return entry.first.device == key.device && entry.second.outcome == Measurement::Outcome::Timed;
  });
  for (const auto& [where, measurement] : measured) {
    if (!is_faulty(measurement) || (has_passed_here && where.device != key.device)) continue;
    return fmt::format("tuning on {} refused {}: {}", where.device,
                       config.empty() ? "it" : to_string(config), measurement.detail);
  }
  return std::nullopt;
}

}  // namespace ks
