#pragma once

// How a kernel is started: the one description that schedules write, that bundles store, and that
// the runtime and the tuner run.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "codegen/ir/expr.h"

namespace ks {

// A kernel's entry point takes one block of 8-byte slots, with an argument in the low bytes of
// each. On CUDA it may instead take them as a parameter each.
//
// CUDA:  __global__ void kernel(Args)                       on `tasks` blocks of `threads` threads
// CPU:   void kernel(const Args*, int64 begin, int64 end)   on ranges that cover [0, tasks.count())
inline constexpr const char* kEntryPoint = "kernsmith_kernel";

// Extents along three axes. A single number is that along x.
template <typename Size>
struct Xyz {
  Xyz() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  Xyz(std::convertible_to<Size> auto along_x, Size along_y = 1, Size along_z = 1)
      : x(std::move(along_x)), y(std::move(along_y)), z(std::move(along_z)) {}

  Size count() const { return x * y * z; }
  friend bool operator==(const Xyz&, const Xyz&) = default;

  Size x = 0, y = 1, z = 1;
};

// A view of memory from which TMA copies boxes to shared memory, with zeros where they leave it. A
// box is one element deep, and its rows are kRowBytes long and swizzled.
template <typename Size>
struct TensorMap {
  static constexpr int kRowBytes = 128;
  // It takes so many slots, from the next multiple of half as many.
  static constexpr std::size_t kSlots = 16;

  int element_bytes = 1;
  int box_rows = 1;
  Size offset;                  // In bytes, as are the strides. All are multiples of 16.
  std::array<Size, 3> sizes;    // The first axis is contiguous.
  std::array<Size, 2> strides;  // Of the other two.
};

TensorMap<std::int64_t> evaluate(const TensorMap<Expr>& map, const DimValues& dims);

struct KernelArgument {
  enum class Kind : std::uint8_t {
    // `value`, as this type.
    Int64,
    Int32,
    Float32,
    Float64,
    Binding,  // The address of Step::bindings[value].
    Scratch,  // The address of uninitialised memory that lasts through the step's launches.
    // To report its fault k, a kernel stores `first fault + k` in the int32 at the fault word.
    FaultWord,
    FirstFault,
    TensorMap,  // `map`, of Step::bindings[value] or, for -1, of the scratch memory.
  };

  // NOLINTNEXTLINE(google-explicit-constructor)
  KernelArgument(std::convertible_to<Expr> auto size) : value(std::move(size)) {}
  explicit KernelArgument(Kind of_kind, Expr size = 0) : kind(of_kind), value(std::move(size)) {}

  bool is_size() const { return kind < Kind::Binding; }
  // What its slot holds, if it is a size. One that its type cannot hold throws invalid_argument.
  std::uint64_t slot_at(const DimValues& dims) const;

  Kind kind = Kind::Int64;
  Expr value;
  std::shared_ptr<const TensorMap<Expr>> map;
};

// What a generated kernel takes first: each binding, scratch, the fault word and the first fault.
std::vector<KernelArgument> memory_arguments(std::size_t bindings);

// A Launch's geometry at given sizes.
struct Grid {
  Xyz<std::int64_t> tasks;
  Xyz<int> threads = 1;
  std::int64_t tile = 1;
  std::int64_t shared_bytes = 0;
  Xyz<int> cluster = 1;

  bool is_empty() const { return tasks.x <= 0 || tasks.y <= 0 || tasks.z <= 0; }
  friend bool operator==(const Grid&, const Grid&) = default;
};

struct Launch {
  Xyz<Expr> tasks;       // With none, the launch is skipped.
  Xyz<int> threads = 1;  // CUDA: in a block. CPU: the most to use, where 0 means all.
  Expr tile = 1;         // CPU: the tasks that a thread takes at a time.
  Expr shared_bytes;     // CUDA: a block's dynamic shared memory.
  Xyz<int> cluster = 1;  // CUDA: the blocks in a cluster. More than one needs sm_90.
  std::vector<KernelArgument> arguments;

  Grid grid_at(const DimValues& dims) const;
};

}  // namespace ks
