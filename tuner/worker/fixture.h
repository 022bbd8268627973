#pragma once

#include <cstdint>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "codegen/reference/interpreter.h"

namespace ks {

// What a step is run on and must give: an entry for each binding, empty where it has no such value.
struct Fixture {
  std::vector<HostTensor> before;
  std::vector<reference::Estimate> after;
};

// To and from the start of an open file. A failure throws std::system_error.
void save_fixture(Fixture& fixture, int file);
Fixture load_fixture(int file);

// Works out fixtures with the reference interpreter, from seeded inputs. The graph must outlive it.
class FixtureMaker {
 public:
  FixtureMaker(const Graph& graph, DimValues dims, std::uint64_t seed);

  Fixture make(const Step& step);

 private:
  void learn(const std::vector<NodeId>& nodes);
  void forget_if_large();

  const Graph& graph_;
  DimValues dims_;
  std::uint64_t seed_;
  reference::NodeValues known_;  // The inputs and earlier answers, which later steps start from.
};

}  // namespace ks
