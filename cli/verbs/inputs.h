#pragma once

#include <vector>

#include "cli/verbs/arguments.h"
#include "codegen/reference/inputs.h"

namespace ks::cli {

struct Inputs {
  std::vector<HostTensor> tensors;           // One for each of Graph::inputs.
  std::map<std::size_t, std::string> files;  // For those that were not generated.
  DimValues dims;
};

// Reads the given `files` (docs/tensor-files.md) and generates the other inputs. A dim is taken
// from the files or from `dims`, which must agree, and is otherwise at its opt. Sizes at which the
// inputs and outputs would not fit in memory are refused.
Inputs gather_inputs(const Descriptor& descriptor, const Assignments& files,
                     const Assignments& dims);

// Those of a user's kernel's files, which must have some, and generated ones for the rest.
Inputs inputs_of(const UserKernel& kernel, const Graph& graph);

// Sets the tensors that come from no file.
void generate_missing(const Graph& graph, Inputs& inputs, const reference::InputOptions& options);

}  // namespace ks::cli
