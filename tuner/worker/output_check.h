#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tuner/worker/slabs.h"

namespace ks {

// What the reference has worked out of one of a step's results: all of it, or a few slabs.
struct Expectation {
  Slabs slabs;
  std::vector<std::pair<std::int64_t, reference::Estimate>> known;  // By slab.
};

// Judges candidates' values for one of a step's results.
//
// Of a result in slabs, those that are known are held against the reference. Each other slab must
// be about as close to the default config's values as those are, or else it is held against the
// reference too. So only the reference ever calls a value wrong.
class OutputCheck {
 public:
  OutputCheck(std::shared_ptr<SlabReference> reference, NodeId node, Expectation expected,
              std::optional<Tolerance> tolerance = std::nullopt)
      : reference_(std::move(reference)),
        node_(node),
        expected_(std::move(expected)),
        tolerance_(tolerance) {}

  const HostTensor* whole_answer() const;  // Null if it is in slabs.

  // Nothing if the values are right. Until the default's have passed, every slab of any other's is
  // held against the reference.
  std::optional<std::string> mismatch(const HostTensor& values, bool is_default);

 private:
  std::optional<std::string> slab_mismatch(const HostTensor& got, std::int64_t k);

  std::shared_ptr<SlabReference> reference_;
  NodeId node_;
  Expectation expected_;
  std::optional<Tolerance> tolerance_;  // For a user's kernel.
  std::optional<HostTensor> trusted_;   // The first values that passed.
};

}  // namespace ks
