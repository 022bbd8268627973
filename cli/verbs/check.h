#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/verbs/inputs.h"
#include "codegen/reference/interpreter.h"
#include "runtime/program/program.h"

namespace ks::cli {

// The outputs, and then the inputs that the program updates.
std::vector<HostTensor> run_once(const Program& program, const Inputs& inputs);

// As run_once(), with a program whose constants are those among the inputs.
using Run = std::function<std::vector<HostTensor>(const Inputs&)>;

// Why one result fails a check. With neither, it passes.
struct Verdict {
  std::optional<std::string> mismatch;
  std::optional<std::string> inconclusive;  // Too little of it could be compared.
};

// What results are held against.
struct Specification {
  const Graph& graph;             // It has the ops, which a bundle's program lacks.
  const Pipeline& pipeline;       // The program's, for the tolerances of a user's kernel.
  reference::NodeValues answers;  // From that kernel's files, if the inputs are too.
  Run run_default;                // Its default config, for results that nothing else knows.
};

// Holds the `results` of run_once() against the reference, and then those of a second run with NaN
// and infinities among the inputs. Where generated inputs leave too little to compare, they and the
// results are replaced.
std::vector<Verdict> check_results(const Specification& specification, const Run& run,
                                   Inputs& inputs, std::vector<HostTensor>& results);

}  // namespace ks::cli
