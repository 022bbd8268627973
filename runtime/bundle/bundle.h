#pragma once

// A program that has been compiled ahead of time (docs/ship-to-cpp.md). It carries its whole plan,
// so loading it depends on nothing that fusion or rendering does today.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/program/plan.h"
#include "runtime/program/program.h"

namespace ks {

struct Bundle {
  struct Code {
    std::string architecture;  // See architecture_of().
    Plan plan;                 // Every step has its general variant. Nothing is loaded.
    RepackingCode repacking;

    // Whether every kernel has its instructions and its shared memory there.
    bool fits(const Target& target) const;
  };

  std::string descriptor;  // For generating inputs and checking results. Running never reads it.
  // Only what a call needs is written: the tensors that go in and out, the tables, and each
  // step's bindings and faults. So a bundle that was read has no ops, and no kernels in its steps.
  Graph graph;
  Pipeline pipeline;
  // An architecture comes again, after all the others, if its first code does not fit some later
  // GPUs.
  std::vector<Code> codes;
};

// Throws std::invalid_argument for a bundle that is past the format's limits.
std::string write_bundle(const Bundle& bundle);

// Pure: it opens no device and loads no code. Any bytes give a bundle or std::invalid_argument, in
// time and memory that are about proportional to their number.
Bundle parse_bundle(std::string_view bytes);
// The same for a file, which its errors name.
Bundle read_bundle(const std::string& path);

// Loads the code that suits the device best. Throws std::invalid_argument if there is none.
Program load_bundle(const Bundle& bundle, std::shared_ptr<Device> device,
                    ConstantValues constants = {});

}  // namespace ks
