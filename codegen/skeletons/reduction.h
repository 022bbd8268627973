#pragma once

// The row and column skeletons, and their scanning forms. Their own parameters:
//
//   team      CUDA: threads that share one reduction
//   splits    the most teams or CPU tasks that share one reduction, at the cost of a launch a pass
//   resident  values that several passes need stay on chip between them

#include "codegen/skeletons/parameters.h"
#include "codegen/skeletons/passes.h"

namespace ks {

// A config, in the terms that both orientations share.
struct Reduction {
  Reduction(const Problem& problem, const Config& config);

  bool by_rows;
  Layout layout;
  Expr count;  // Of reductions. A packet of columns is one.
  Expr steps;  // Packets in each.
  std::int64_t team;
  Expr splits;
};

// How many packets a thread must be able to keep, to be resident at the problem's sizes or, if it
// costs no more than twice that, at all sizes.
std::int64_t resident_packets(const Problem& problem, const Reduction& reduction);

Schedule write_reduction(KernelWriter& writer, const Config& config, Code& body);

}  // namespace ks
