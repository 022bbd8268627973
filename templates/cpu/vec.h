// Packets for CPU kernels: everything but the math functions. docs/packets.md has the interface.
#pragma once

#include "cpu/packet/arithmetic.h"
#include "cpu/packet/cast.h"
#include "cpu/packet/mask.h"
#include "cpu/packet/memory.h"
#include "cpu/packet/shuffle.h"
#include "cpu/packet/type.h"
