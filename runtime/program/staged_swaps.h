#pragma once

// Hot swaps on CUDA. Loading a module may wait for all queued work, and hold up other threads'
// launches meanwhile. On the background thread that would stall callers, and for ever if queued
// work waits for one of those launches, as a collective does. So callers load, when they have none
// queued.

#include "runtime/program/planner.h"

namespace ks {

// Leaves the planner's staged plan to the device's callers.
void offer_swap(Planner& planner, const Device& device);
// Afterwards no other thread uses the planner.
void withdraw_swap(Planner& planner);

// If the stream is idle, spends a few milliseconds at most on the swaps of all the device's
// programs: of a model's, only the first may ever find it so. Waits for nothing, and is free with
// none staged.
void advance_swaps(Device& device, Stream stream);

}  // namespace ks
