#pragma once

#include <optional>
#include <vector>

#include "codegen/schedules/products/k_invariance.h"

namespace ks {

// A factor as  scale * weight(level(code), parameters...).  Each element has a code of its own, of
// at most a byte, and a group of neighbours along K shares the scale and the parameters.
// A schedule may apply the scale to a sum. All else is applied to each element, as it was written,
// so that a weight of zero is exactly that. This recognises no format.
struct QuantizedFactor {
  ValueId codes = kNoValue;  // uint8, int8 or a float8.

  ValueId code = kNoValue;   // An argument,
  ValueId level = kNoValue;  // and what it stands for, in the accumulator's type.
  // Set if the level is just the code less this. Otherwise it needs a table.
  std::optional<std::int64_t> zero_point;

  // Arguments: a level, and one for each parameter.
  std::vector<ValueId> weight_arguments;
  ValueId weight = kNoValue;

  // These two are scale work, and are in the accumulator's type too.
  std::vector<ValueId> parameters;
  ValueId scale = kNoValue;  // If there is one.
  std::int64_t group = 1;    // A power of two.

  bool weight_is_level() const { return weight == weight_arguments[0]; }
  std::vector<ValueId> scale_work() const;
};

// Nothing, if the factor is not of that form. What it finds is added to `values`, which start as
// the kernel's.
std::optional<QuantizedFactor> analyse_factor(ValueDag& values, const ProductShape& shape,
                                              const FactorLines& lines);

// The factor as scale * (slope * level + offset), if it has that form. The result has no words.
std::optional<Packing> affine_terms(ValueDag& values, const QuantizedFactor& factor);

// Takes the zero point off the codes, for a factor that is multiplied as bytes. False if its
// weights are more than their levels, or those do not fit.
bool make_bytes(ValueDag& values, QuantizedFactor& factor);

// The sum of weight * input over some elements, from the sums of code * input and of the inputs.
// Nothing, if the weight is not linear in the code.
std::optional<ValueId> weighted_sum(ValueDag& values, const QuantizedFactor& factor, ValueId dot,
                                    ValueId inputs);

}  // namespace ks
