#pragma once

#include <optional>
#include <string>

#include "codegen/fusion/pipeline.h"
#include "codegen/render/target.h"
#include "runtime/store/store.h"

namespace ks {

// Whether a step's winner is not legal even at the sizes that it was tuned at, as after a change to
// its search space, and so should be replaced. Were it enough to be illegal at a program's own
// sizes, two programs could replace each other's winners for ever. A pinned winner is never
// obsolete.
bool is_obsolete(const Winner& winner, const Graph& graph, const Step& step, const Target& target);

// These are for a user's kernel, whose default has passed no test of ours.

// Whether a later search has found it wrong, or faulting, at its own sizes. Never if it is pinned.
bool is_refused(const Winner& winner, Store& store);

// How a search has found the config wrong, or faulting, at any sizes. The fault is in the source,
// so another device's verdict counts too, until the key's device has passed the config.
std::optional<std::string> refusal_of(const Config& config, const TuningKey& key, Store& store);

}  // namespace ks
