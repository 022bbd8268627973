#pragma once

// A product whose rows choose their matrices. A first launch sorts the rows by their expert, into
// tiles. Each tile is then an ordinary product, whose expert and rows are local dims, so no
// schedule needs to know of this. An expert that no row chooses is never read.

#include <functional>
#include <optional>
#include <vector>

#include "codegen/render/kernel_writer.h"

namespace ks {

// What a kernel's schedules are given: the problem itself or, if it has experts, one tile of it.
class ScheduledProblem {
 public:
  explicit ScheduledProblem(const Problem& whole);  // Which must outlive it.
  ScheduledProblem(const ScheduledProblem&) = delete;
  ScheduledProblem& operator=(const ScheduledProblem&) = delete;

  const Problem& whole() const { return whole_; }
  const Problem& operator*() const { return tile_ ? *tile_ : whole_; }

  // The whole kernel, around what `write_one` writes while the writer is turned to **this.
  Schedule write(KernelWriter& writer, Code& body,
                 const std::function<Schedule(Code&)>& write_one) const;

 private:
  const Problem& whole_;
  std::int64_t tile_rows_ = 1;
  Kernel kernel_;
  std::optional<Problem> tile_;
};

bool is_an_expert_tile(const Problem& problem);

// These two are for a kernel that has experts.
Expr rows_of_all_experts(const Kernel& kernel);
// Beyond each of these counts of all rows, it has taller tiles.
std::vector<std::int64_t> expert_row_limits(const Problem& problem);

}  // namespace ks
