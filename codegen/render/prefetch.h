#pragma once

#include <cstdint>

#include "codegen/render/kernel_writer.h"
#include "codegen/render/lane_facts.h"

namespace ks {

// Some steps further along one of a layout's loops.
struct Lead {
  int loop = kPacket;
  std::int64_t steps = 1;
};

// Far enough along a line to hide the memory's latency. A CPU's own prefetcher stops at each page.
Lead lead_along_line(const Layout& layout);

// Statements that ask a CPU for the memory that the packet so far ahead of `at` will need. What is
// streamed must not be asked for. An operand with less than this share of the traffic, such as a
// bias, is taken to be in the cache.
Code prefetches(KernelWriter& writer, const LaneFacts& facts, Lead lead, bool streaming,
                double least_share = 1.0 / 32);

}  // namespace ks
