// Packets for CUDA kernels, with the interface that cpu/vec.h describes, and with shuffle_xor,
// shuffle_up and shuffle_from across a warp.
#pragma once

#include "cuda/packet/arithmetic.h"
#include "cuda/packet/cast.h"
#include "cuda/packet/mask.h"
#include "cuda/packet/memory.h"
#include "cuda/packet/shuffle.h"
#include "cuda/packet/type.h"
