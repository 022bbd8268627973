#pragma once

// The cases that generate.py recorded from eager PyTorch.

#include <gtest/gtest.h>

#include <array>
#include <string>
#include <vector>

#include "codegen/ir/graph.h"

namespace ks::test {

inline const std::array<std::string, 9> kFamilies = {"pointwise", "reductions", "views",
                                                     "indexing",  "mutation",   "bit_fields",
                                                     "products",  "selection",  "windows"};

struct Expected {
  HostTensor value;
  std::string label;
  std::string match;  // See cases/program.py.
};

struct Sample {
  DimValues dims;
  std::vector<HostTensor> inputs;
  std::vector<Expected> expected;  // The outputs, and then what every input holds afterwards.
};

struct Case {
  std::string name;
  std::string descriptor;
  std::vector<Sample> samples;
  bool quick = false;
  std::string refusal;  // Eager's error, if it gives no result.
};

std::vector<Case> load_cases(const std::string& family);

// `results` has the outputs, and then the inputs that the graph updates.
void expect_eager_results(const Case& entry, const Sample& sample, const Graph& graph,
                          const std::vector<HostTensor>& results);

}  // namespace ks::test
