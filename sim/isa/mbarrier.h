// How asynchronous copies report to an mbarrier.
#pragma once

#include "sim/exec/block.h"
#include "sim/isa/decoder.h"

namespace ks::sim {

// Checks that there is an mbarrier at `offset`, and notes a copy that its current phase awaits.
const Timeline& issue_to_mbarrier(Warp& warp, const Step& step, unsigned lane, uint32_t offset);
void complete_bytes(Warp& warp, const Step& step, unsigned lane, uint32_t offset, uint32_t bytes);

// cp.async.mbarrier.arrive
void decode_arrival_of_copies(Decoder& d);

}  // namespace ks::sim
