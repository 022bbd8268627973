#pragma once

// Who computes a dense product or attention that has not been raced: we, or a front end's library.

#include <cstdint>

#include "codegen/ir/graph.h"
#include "codegen/render/target.h"

namespace ks {

enum class Goal : std::uint8_t {
  Speed,        // Ours where it has been measured ahead of PyTorch's.
  LowOverhead,  // Also where the work is so short that a call into the library would rival it.
};

// `graph` is that one op. It is judged at its opt sizes.
bool is_ours_by_default(const Graph& graph, const Target& target, Goal goal);

}  // namespace ks
