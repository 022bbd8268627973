#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "tuner/worker/output_check.h"

namespace ks {

// What a step is run on, and must give.
struct Fixture {
  std::shared_ptr<SlabReference> reference;  // It is given what the step reads.
  // By binding. Empty for one that is only read, or that only a user's default config knows.
  std::vector<Expectation> after;
};

// From seeded inputs: one of ordinary values and then, if the step reads any floats, one with NaN
// and infinities. Throws std::runtime_error if the reference needs too much memory, or if no data
// is found on which a wrong kernel would show.
std::vector<Fixture> make_fixtures(const Graph& graph, const DimValues& dims, const Step& step,
                                   std::uint64_t seed);

// To and from the start of an open file. A failure throws std::system_error.
void save_fixtures(std::vector<Fixture>& fixtures, int file);
std::vector<Fixture> load_fixtures(const Graph& graph, const DimValues& dims, int file);

}  // namespace ks
