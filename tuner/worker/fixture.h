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
  std::vector<Expectation> after;            // By binding. Empty for one that is only read.
};

// From seeded inputs. Throws std::runtime_error if the reference needs too much memory.
Fixture make_fixture(const Graph& graph, const DimValues& dims, const Step& step,
                     std::uint64_t seed);

// To and from the start of an open file. A failure throws std::system_error.
void save_fixture(Fixture& fixture, int file);
Fixture load_fixture(const Graph& graph, const DimValues& dims, int file);

}  // namespace ks
