#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "codegen/ir/graph.h"
#include "codegen/ir/tolerance.h"

namespace ks {

struct Kernel;

// Memory that kernels read or write.
struct Buffer {
  enum class Role : std::uint8_t { Input, Output, Constant, Workspace, Packed };

  Role role = Role::Workspace;
  // By role: an entry of Graph::inputs, of Graph::outputs, of Graph::nodes (whose `data` the
  // runtime keeps on the device), of Pipeline::slots, or of Pipeline::packed.
  int index = 0;
  DType dtype = DType::Float32;
  Shape shape;
  Strides strides;
};

// A kernel's pointer argument.
struct Binding {
  int buffer = 0;
  NodeId before = kNoNode;  // The value that the buffer must hold when the step starts, if any.
  NodeId after = kNoNode;   // The value that it holds when the step ends, if the step writes it.
  // A packed buffer has neither: it holds what the repacking step that binds it wrote.
};

struct Step {
  enum class Role : std::uint8_t {
    Generated,
    Zeroing,   // Clears a result that the user's kernel after it adds to. It is never tuned.
    User,      // A user's kernel. Its variants with no launch decline a call.
    Fallback,  // Runs only in calls that the user's kernel before it declines.
  };

  std::shared_ptr<const Kernel> kernel;  // Steps that do the same work share one.
  // The kernel with all names erased. Steps with equal signatures can share a config.
  std::string signature;
  std::vector<Binding> bindings;
  std::vector<std::string> faults;  // The message for each fault that the kernel can report.
  std::vector<int> origins;         // The descriptor's ops that it computes, ascending.
  std::string boundary;  // Why it is not part of an earlier step. Empty if it reads none's result.
  Role role = Role::Generated;
  std::vector<Tolerance> tolerances;  // By binding, for a user's kernel.
};

// A graph as kernels that run one after another.
struct Pipeline {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  // The bytes in each part of the workspace. Buffers that are never live together share a slot.
  std::vector<Expr> slots;

  // These run once, in any order, when the program is made. They read only constants, depend on no
  // dim, and each packed buffer is written by one of them.
  std::vector<Step> repacking;
  std::vector<std::int64_t> packed;  // The bytes in each packed buffer.
};

// The result holds for any target, provided that no buffer that it writes overlaps another.
// Throws std::invalid_argument for a graph with a declared result.
Pipeline fuse(const Graph& graph);

}  // namespace ks
