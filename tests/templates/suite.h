#pragma once

// A table of small kernels over packets, each with the answer that scalar code gives.

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "element.h"
#include "machine.h"

namespace ks::packet_test {

struct Inputs {
  Values a, b, c;
};

// What element i of the output must be. Nothing means that it is unspecified.
using Oracle = std::function<std::optional<Value>(const Inputs& in, int i)>;

inline constexpr int kCount = 2048;

// `code` runs once for each packet q. It sees the input type T, N, the packets a, b and c, the
// arrays pa, pb and pc of kCount elements that they come from, and its part of the output, `out`.
// Code with no semicolon is a packet to be stored there. Reading past pa or before pb is a fault.
struct Case {
  std::string code;
  Type in;
  Type out = in;
  int lanes = 0;      // N. Left out, the suite picks one.
  int out_lanes = 0;  // Left out, N.
  Oracle expected;
  double ulps = 0;
  bool any_zero = false;    // The sign of a zero result is unspecified.
  bool everywhere = false;  // Even machines that take a sample of the cases take this one.
  Values a;                 // Replaces the usual special and random values, for all three inputs.
};

// What output elements hold until they are written.
Value untouched(const Type& type);

// Compiles its cases as one kernel, and checks every output element of each.
class Suite : public testing::TestWithParam<Machine> {
 protected:
  // Successive calls, and different machines, get different widths.
  int next_lanes(int element_bytes);
  void add(Case c);
  void check();

 private:
  std::vector<Case> cases_;
  int offered_ = 0;
  int widths_ = 0;
};

// Runs the tests of a fixture derived from Suite on every machine, and more of them in Slow.
#define KS_ON_EVERY_MACHINE(fixture)                                            \
  INSTANTIATE_TEST_SUITE_P(Quick, fixture, testing::ValuesIn(quick_machines()), \
                           testing::PrintToStringParamName());                  \
  INSTANTIATE_TEST_SUITE_P(Slow, fixture, testing::ValuesIn(slow_machines()),   \
                           testing::PrintToStringParamName())

}  // namespace ks::packet_test
