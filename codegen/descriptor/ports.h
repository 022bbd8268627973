#pragma once

// The entries of a descriptor's "dims", "inputs" and "outputs".

#include "codegen/descriptor/scope.h"

namespace ks::descriptor {

// Its version, and that it has no unknown key.
void check_top_level(const Cursor& root);

Dim read_dim(const Cursor& entry);

struct TensorType {
  DType dtype;
  int lanes = 0;  // As in VectorDType. The layout ends in them.
  Layout layout;
};
// From the keys "dtype", "shape" and "strides".
TensorType read_tensor_type(Scope& scope, const Cursor& entry);

// Adds it to the graph.
Tensor read_input(Scope& scope, const Cursor& entry);

// Whether it states the output's type, in place of naming what ops compute.
bool declares_output(const Cursor& entry);
Output read_output(Scope& scope, const Cursor& entry);

}  // namespace ks::descriptor
