#pragma once

// Runs a descriptor on a device and holds the results against the reference interpreter:
//
//   KERNSMITH_DEVICE_SUITE(Softmax);
//   TEST_P(Softmax, HandlesOddRows) {
//     EXPECT_TRUE(matches_reference(kDescriptor, device(), {.dims = {{"n", 37}}, .offset = 1}));
//   }

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "codegen/reference/estimate.h"
#include "runtime/program/program.h"
#include "support/devices.h"
#include "support/script.h"
#include "support/tensors.h"

namespace ks::test {

// One call of a program.
struct Trial {
  std::map<std::string, std::int64_t> dims;  // Those left out have their opt size.
  std::vector<HostTensor> inputs;            // With none, they are generated from the seed.
  std::uint64_t seed = 0;
  bool special_values = false;
  std::int64_t offset = 0;  // Misaligns every tensor by this many elements of its declared dtype.
  bool non_finite = false;  // Adds a few NaNs and infinities, as the second pass of a check does.
  bool may_compare_little = false;
};

// A compiled program, for several trials. Without a store in its options it uses private_store().
// If the descriptor has constants, program() cannot run, and each trial makes one with its own.
class Harness {
 public:
  Harness(std::string descriptor, const std::string& device, ProgramOptions options = {});

  const Program& program() const { return program_; }

  // The outputs, and then the inputs that the program updates. Throws what the program throws, and
  // std::runtime_error if it writes anywhere else near its tensors.
  std::vector<HostTensor> run(const Trial& trial = {}) const;
  // What run() should give.
  std::vector<reference::Estimate> expect(const Trial& trial = {}) const;
  // Whether it does. An exception is a failure. So is generated, ordinary data on which a wrong
  // kernel would not show, unless the trial allows that.
  testing::AssertionResult check(Trial trial = {}) const;

  DimValues dims_of(const Trial& trial) const;
  std::vector<HostTensor> inputs_of(const Trial& trial) const;

 private:
  testing::AssertionResult compare(const Trial& trial,
                                   const std::vector<reference::Estimate>& expected) const;

  std::string descriptor_;
  std::shared_ptr<Device> device_;
  ProgramOptions options_;
  Program program_;
};

testing::AssertionResult matches_reference(std::string descriptor, const std::string& device,
                                           Trial trial = {}, ProgramOptions options = {});

// Bit for bit, except that any NaN equals any other.
testing::AssertionResult same_values(const HostTensor& got, const HostTensor& expected);

// Options that set these parameters in every step that has them.
ProgramOptions forcing(Config settings);
// Options that give every step a legal config, drawn from its search space.
ProgramOptions random_configs(std::uint64_t seed);

}  // namespace ks::test
