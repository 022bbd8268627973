#pragma once

#include "runtime/program/plan.h"

namespace ks {

// A CPU plan whose launches that take all of the target's threads take all of their caller's. It
// has the same code, and gives the same bits.
Plan on_all_threads(const Plan& plan, const Graph& graph, const Pipeline& pipeline,
                    const Target& target);

}  // namespace ks
