#pragma once

#include "codegen/schedules/products/quantized.h"
#include "codegen/schedules/products/writer.h"

namespace ks {

// A gemv's matrix that is stored across its lines. Packets lie along the results, and each element
// of K within the layout's period has code of its own, so that its shifts are constants.
struct ColumnMatrix {
  explicit ColumnMatrix(const Problem& problem);

  // Its functors, and the constants that describe it. `lead` is how much of K to ask for ahead.
  Schedule write(KernelWriter& writer, Code& body, int width, int result_width, std::int64_t step,
                 std::int64_t lead);

  ProductShape shape;
  ValueDag values;
  // The period divides its group. A matrix that is not quantised is its own level.
  std::optional<QuantizedFactor> quantized;
  ValueId levels = kNoValue;
  std::int64_t period = 1;
  std::int64_t group = kWholeK;
  // Where a tensor says which group each element of K is in: that number, and how many there
  // are. The scale work is then a function of the number, in place of K.
  ValueId selector = kNoValue;
  std::int64_t selectable = 0;

  std::int64_t group_bytes() const;  // That a schedule holds for one column.

 private:
  void analyse_with_selector(ValueId root);
};

bool is_column_gemv(const Problem& problem, Variant variant);

}  // namespace ks
