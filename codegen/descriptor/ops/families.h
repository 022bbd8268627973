#pragma once

#include "codegen/descriptor/op_table.h"

namespace ks::descriptor {

// Each is in the file of that name.
void add_arithmetic(OpTable& table);
void add_logic(OpTable& table);
void add_math(OpTable& table);
void add_activations(OpTable& table);
void add_creation(OpTable& table);
void add_views(OpTable& table);
void add_slicing(OpTable& table);
void add_reductions(OpTable& table);
void add_norms(OpTable& table);
void add_products(OpTable& table);
void add_attention(OpTable& table);
void add_convolution(OpTable& table);
void add_pooling(OpTable& table);
void add_grid_sampling(OpTable& table);
void add_sorting(OpTable& table);
void add_counting(OpTable& table);
void add_indexing(OpTable& table);
void add_rearranging(OpTable& table);
void add_bit_fields(OpTable& table);
void add_calls(OpTable& table);

// The entries of kOps that no family has named, typed by what they accept.
void add_remaining_primitives(OpTable& table);

}  // namespace ks::descriptor
