#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "codegen/render/render.h"
#include "runtime/store/store.h"
#include "runtime/user/snapshot.h"

namespace ks {

enum class ConfigSource : std::uint8_t {
  Default,
  Winner,     // Tuned for the bucket of these sizes.
  OptWinner,  // Tuned for the bucket of the opt sizes, which is another.
  Forced,
  General,  // The variant behind the guards, which has no config.
};

constexpr bool is_tuned(ConfigSource source) {
  return source == ConfigSource::Winner || source == ConfigSource::OptWinner;
}

struct ProgramOptions {
  // Usually Store::open(). With none, nothing is read or kept.
  std::shared_ptr<Store> store;
  // Uses the winners that are there at compile time, never swaps them, and leaves no jobs.
  bool frozen = false;
  // Is shown the config that a step would have at the opt sizes, and may give another, which then
  // serves all sizes. One that is not legal throws std::invalid_argument. Called while compiling.
  std::function<std::optional<Config>(std::size_t step, const Problem&, const Config&)> force;
  std::vector<KernelSnapshot> kernels;  // The user's own, for any targets.
};

}  // namespace ks
