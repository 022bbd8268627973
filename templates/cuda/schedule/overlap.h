// Programmatic dependent launch, from sm_90.
#pragma once

#include "cuda/schedule/kernel.h"

namespace ks {

// The runtime overlaps the launch of any kernel whose PTX has this comment with the kernel before,
// so nothing may precede the call. Only then may the next one start, so that at most two overlap.
KS_INLINE void await_earlier_launches() {
  asm volatile("griddepcontrol.wait; // kernsmith: waits first" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
}

}  // namespace ks
