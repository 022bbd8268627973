#pragma once

#include "codegen/fusion/pipeline.h"
#include "codegen/render/target.h"
#include "runtime/store/records.h"

namespace ks {

// Whether a step's winner is not legal even at the sizes that it was tuned at, as after a change to
// its search space, and so should be replaced. Were it enough to be illegal at a program's own
// sizes, two programs could replace each other's winners for ever. A pinned winner is never
// obsolete.
bool is_obsolete(const Winner& winner, const Graph& graph, const Step& step, const Target& target);

}  // namespace ks
