#pragma once

// The row and column schedules, and their scanning forms. Their own parameters:
//
//   team      CUDA: threads that share one reduction
//   splits    the most teams or CPU tasks that share one reduction, at the cost of a launch a pass
//   resident  values that several passes need stay on chip between them

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/passes.h"

namespace ks {

inline constexpr std::int64_t kLargestColumnTeam = 128;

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

std::int64_t largest_split(const Problem& problem);

Config default_reduction_config(const Problem& problem, Variant variant);
Schedule write_reduction(KernelWriter& writer, const Config& config, Code& body);

}  // namespace ks
