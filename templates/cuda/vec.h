// Packets for CUDA kernels: everything but the math functions. docs/packets.md has the interface.
// Generic lambdas in kernels need NVRTC's --device-as-default-execution-space.
#pragma once

#include "cuda/packet/arithmetic.h"
#include "cuda/packet/cast.h"
#include "cuda/packet/mask.h"
#include "cuda/packet/memory.h"
#include "cuda/packet/shuffle.h"
#include "cuda/packet/type.h"
