// Packets for CPU kernels. cuda/vec.h has the same interface, so one emitter serves both.
//
// Vec<T, N> is N lanes of T, where N is a power of two, and Vec<T, N>{} is zeros. With N = 1 it is
// plain scalar code. Operations carry PyTorch's names and results, and are defined for every input.
//
//   Making       splat, broadcast, vec_of, iota, generate, lane
//   Reading      load, load_prefix, load_lanes, gather, and on the CPU look_up and prefetch
//   Writing      store, store_first, store_streaming, scatter
//   Converting   cast, round_to, bitcast
//   Rearranging  shuffle, low_half, high_half, join, reverse_bits, transpose (CPU only)
//   Arithmetic   add, sub, mul, div, fmod, pow, neg, abs, minimum, maximum, bitwise_*, reduce_lanes
//   Floats       floor, ceil, trunc, round, sqrt, copysign, fma, and all of math.h
//   Masks        eq, ne, lt, le, where, any, all
//
// Integers wrap, and dividing one by zero gives zero. A float cast to an integer is truncated, with
// NaN as zero. It saturates at 32 or 64 bits, and a narrower type then wraps.
#pragma once

#include "cpu/packet/arithmetic.h"
#include "cpu/packet/cast.h"
#include "cpu/packet/look_up.h"
#include "cpu/packet/mask.h"
#include "cpu/packet/memory.h"
#include "cpu/packet/shuffle.h"
#include "cpu/packet/transpose.h"
#include "cpu/packet/type.h"
