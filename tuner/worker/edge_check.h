#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/render/render.h"
#include "codegen/user/user_kernel.h"
#include "tuner/worker/testbed.h"

namespace ks {

// A winner serves every call that passes its guards, and a user's guards may say too little. So
// this checks a user's kernel again: at small sizes that are as odd as its guards allow, on tensors
// that are no better aligned than it asks, and for a real GPU also on the simulator, which finds
// races. Its arguments must outlive it.
class EdgeCheck {
 public:
  EdgeCheck(Device& device, const Graph& graph, const Pipeline& pipeline, int step, DimValues dims,
            std::uint64_t seed);

  // What it got wrong, if anything. A fault of the device throws. If the default config is the
  // reference, it must come first.
  std::optional<std::string> complaint(const Config& config, const Binary& binary);

 private:
  const UserKernel& user() const;
  Problem problem(DimValues sizes) const;
  std::optional<DimValues> odd_sizes(const Config& config) const;
  std::vector<int> least_alignments(const DimValues& sizes, const Config& config) const;
  Testbed* testbed(Device& device, const DimValues& sizes, const std::vector<int>& alignments);
  bool can_simulate(const Binary& binary);

  Device& device_;
  const Graph& graph_;
  const Pipeline& pipeline_;
  int step_;
  DimValues dims_;
  std::uint64_t seed_;
  std::shared_ptr<Device> simulator_;
  std::optional<Binary> reference_;  // The default config's, if only that knows some result.
  // Null where the reference cannot tell right from wrong.
  std::map<std::tuple<Device*, DimValues, std::vector<int>>, std::unique_ptr<Testbed>> testbeds_;
};

}  // namespace ks
