#pragma once

// Whether some work is quicker in our kernels or in a front end's own library. The answer is stored
// as a winner whose config is `ours=1` or `ours=0`, so it is listed, shared and pinned like any.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/store/store.h"

namespace ks {

// Times of the same rounds.
struct LibraryRace {
  std::string label;
  std::int64_t bytes_moved = 0;
  bool ours_by_default = false;
  std::vector<double> ours;
  std::vector<double> library;
};

// Such a row is no tuned kernel: its two times are of the side that won, and of the default side.
bool is_library_choice(const Winner& winner);
bool is_ours(const Winner& choice);

// `work` holds all that may change the answer, but for the device.
std::optional<bool> is_ours(Store& store, const DeviceInfo& device, std::string_view work);

// The default stays unless the other is clearly ahead. Returns whether ours won.
bool settle(Store& store, const DeviceInfo& device, std::string_view work, const LibraryRace& race);

}  // namespace ks
