#pragma once

#include "codegen/descriptor/json.h"
#include "codegen/ir/dtype.h"

namespace ks::descriptor {

struct VectorDType {
  DType element;
  int lanes = 0;  // 0 for a plain dtype, since "uint8x1" still adds a dimension.
};

// Both take PyTorch's names and the usual aliases, in any letter case.
VectorDType read_vector_dtype(const Cursor& name);
DType read_dtype(const Cursor& name);

}  // namespace ks::descriptor
