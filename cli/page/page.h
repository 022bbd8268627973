#pragma once

// The page of `kernsmith report`: no script, and nothing to fetch.

#include <optional>
#include <string>
#include <vector>

#include "cli/page/html.h"
#include "runtime/store/records.h"
#include "tuner/gains.h"

namespace ks::cli {

struct TunedKernel {
  Winner winner;
  std::string name;
  std::vector<Measurement> search;  // In the order tried.
  std::optional<double> ceiling;    // The bytes a second of a copy with as much traffic.

  std::optional<double> gain() const;
  std::optional<double> bandwidth() const;
};

// Work that was timed both in our kernels and in PyTorch's library. Zero is a time that is not
// known.
struct RacedProduct {
  std::string label;
  bool is_ours = false;
  double our_seconds = 0;
  double library_seconds = 0;
};

struct DeviceSection {
  std::string name;
  bool estimated = false;
  std::string why_no_ceiling;
  std::vector<TunedKernel> kernels;
  std::vector<RacedProduct> races;
  std::vector<ModelGain> models;
  std::vector<StaleWinner> stale;
};

std::string render_page(const std::vector<DeviceSection>& devices, const std::string& source);

// Both need a search in which something was timed.
Html progress_chart(const TunedKernel& kernel);
Html heat_map(const TunedKernel& kernel);

std::string_view page_style();

}  // namespace ks::cli
