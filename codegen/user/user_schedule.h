#pragma once

// A user's kernel as one more schedule. The problems here have Kernel::user.

#include "codegen/render/render.h"

namespace ks {

struct ScheduleRules;

// It has no `write`.
extern const ScheduleRules kUserRules;

// Of a config in the space. Its guards need not hold at the problem's sizes.
RenderedKernel render_user(const Problem& problem, const Config& config);
// Where generated code can do the work, a variant with no launch, which leaves the call to that.
// Otherwise the default config, whose guards the graph requires.
RenderedKernel render_user_general(const Problem& problem);

}  // namespace ks
