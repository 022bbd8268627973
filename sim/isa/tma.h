// The instructions of the TMA unit that share an opcode with others.
#pragma once

#include "sim/device/tensor_map.h"
#include "sim/exec/warp.h"
#include "sim/isa/decoder.h"

namespace ks::sim {

void decode_bulk_copy(Decoder& d);         // cp.async.bulk
void decode_tensor_map_fence(Decoder& d);  // fence.proxy.tensormap::generic

// The map at a generic address, checked for use in a copy.
TensorMap read_tensor_map(Warp& warp, const Step& step, unsigned lane, uint64_t address);

}  // namespace ks::sim
