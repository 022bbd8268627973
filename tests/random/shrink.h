#pragma once

#include <functional>

#include "draft.h"

namespace ks::test {

// A valid script that still fails, from which no line can be dropped or turned into an input.
Script shrink(Script script, const std::function<bool(const Script&)>& fails);

}  // namespace ks::test
