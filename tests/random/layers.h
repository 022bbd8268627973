#pragma once

#include "draft.h"

namespace ks::test {

// Products that share a left factor, with what may fuse before and after them: norms, quantised and
// constant matrices, gates, pairs of columns, scatters and updates in place.
Script random_layer(Dice& dice);

}  // namespace ks::test
