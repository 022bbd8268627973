#pragma once

// What a store's winners amount to, model by model.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/store/store.h"

namespace ks {

// Of the programs that have one name, on one device.
struct ModelGain {
  std::string name;
  std::string device;  // DeviceInfo::model.
  int threads = 0;
  bool estimated = false;

  int kernels = 0;  // One that runs in several buckets of sizes counts for each.
  int tuned = 0;
  double tuned_share = 0;  // Of the estimated time of all its kernels.
  // Of the tuned kernels, over all the calls that were counted, or else over one.
  double default_seconds = 0;
  double seconds = 0;

  std::optional<double> gain() const;
};

// A winner that no longer applies.
struct StaleWinner {
  enum class Reason : std::uint8_t { Illegal, Unused };

  Winner winner;
  Reason reason = Reason::Illegal;
};
const char* name_of(StaleWinner::Reason reason);  // "illegal" or "unused".
const char* explanation_of(StaleWinner::Reason reason);

struct Gains {
  std::vector<ModelGain> models;
  std::vector<StaleWinner> stale;
  std::map<TuningKey, std::string> operations;  // See KernelUse::operation.

  std::string operation(const TuningKey& key) const;  // Empty if it is not known.
};

Gains gains_of(Store& store);

}  // namespace ks
