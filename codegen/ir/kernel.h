#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/ir/host_tensor.h"
#include "codegen/ir/packing.h"
#include "codegen/ir/shape.h"
#include "codegen/ir/value_dag.h"

namespace ks {

struct UserKernel;

// Which of a kernel's axes its packets lie along. Each schedule walks `line_axes` one position at a
// time, and `lane_axes` a packet at a time.
enum class KernelKind : std::uint8_t {
  Map,        // No line axes.
  Transpose,  // A map that reads some inputs along its line axes, through a tile.
  Row,        // Reduces the lane axes.
  Column,     // Reduces the line axes.
  Repack,     // Lays a matrix out as packing.h says. Its first store has the codes.
  Sort,       // Sorts along the lane axis. Its one store has the keys, and gets their positions.
};

// More would overflow CUDA's 4 KB of parameters.
inline constexpr std::size_t kMostBuffers = 256;

struct KernelBuffer {
  DType dtype = DType::Float32;
  Expr size;  // In elements, from the first to the last.
  bool read = false;
  bool written = false;
  std::shared_ptr<const HostTensor> data;  // If its contents are known.
};

// Effects happen at every point of the domain or, if `once_per_reduction`, at every point of the
// axes that are not reduced.
struct Write {
  int buffer = 0;
  Expr offset;
  ValueId value = kNoValue;
  ValueId mask = kNoValue;
  Op op = Op::Copy;  // Any other op combines the value with what is there.
  bool once_per_reduction = false;
};

struct Check {
  ValueId failed = kNoValue;
  bool once_per_reduction = false;
};

// A load or a store.
struct Access {
  int buffer = 0;
  Expr offset;
  ValueId load = kNoValue;
};

// An operand of a product, or of attention.
struct Factor {
  ValueId value = kNoValue;        // In the operand's own dtype.
  bool dequantized = false;        // See is_dequantized().
  std::vector<int> checks;         // Those that computing it makes.
  std::optional<Packing> packing;  // How `value` is dequantised, if it has been repacked.
};

// What makes a kernel a matrix product: along its last axis it sums the products of a left factor
// with one or more right ones, and all its stores happen once per reduction. The left factor may
// itself hold reductions along that axis, which are its prologue.
struct Contraction {
  struct Right {
    Factor factor;
    ValueId total = kNoValue;
  };

  // The right factors move along the axes before N only through `index`, an int64 below `count`.
  struct Experts {
    ValueId index = kNoValue;
    Expr count;
  };

  bool is_packed() const;  // Whether every right factor is.

  Factor left;
  std::vector<Right> rights;
  DType narrowest = DType::Float32;  // See narrowest_factor_type().
  std::optional<Experts> experts;
  bool is_convolution = false;  // The left factor's rows are windows, which may overlap.
};

struct Sorting {
  bool descending = false;
  Expr count;  // Of the positions that are wanted.
};

// What makes a kernel attention. Its last two axes are the keys and their features.
struct Attention {
  std::vector<Factor> operands;  // In the order of AttentionOperand.
  ValueId total = kNoValue;
  bool causal = false;
};

// Fused work for any target. It holds no names, so no descriptor's text can reach generated source.
struct Kernel {
  Shape shape;  // The domain.
  KernelKind kind = KernelKind::Map;
  std::vector<int> line_axes;  // Outermost first. Axes of size 1 are in neither list.
  std::vector<int> lane_axes;
  std::vector<KernelBuffer> buffers;
  ValueDag values;
  std::vector<Write> stores;
  std::vector<Check> checks;         // Check k reports fault k.
  std::vector<ValueId> staged;       // Transpose: the loads that go through the tile.
  std::vector<std::int64_t> groups;  // Repack: the elements of K that share each store's value.
  std::optional<Sorting> sorting;
  // Either of these is a Row or Column kernel that has schedules of its own.
  std::optional<Contraction> product;
  std::optional<Attention> attention;
  // Products with the same left factor and other domains, which run beside this one. They have its
  // buffers, and their faults follow its own.
  std::vector<Kernel> siblings;
  // With this it has only buffers, and as its shape those of the descriptor's dims that vary.
  std::shared_ptr<const UserKernel> user;

  std::vector<const Kernel*> members() const;  // Itself, and then its siblings.
  std::vector<const Factor*> factors() const;  // Of the product or the attention.
  void renumber_buffers(const std::vector<int>& new_ids);

  Shape extents(const std::vector<int>& axes) const { return sizes_along(shape, axes); }
  // The values that the stores and checks need, in dependency order.
  std::vector<ValueId> live_values() const;
  std::vector<Access> accesses() const;  // Stores first.
  bool has(ValueKind wanted) const;      // Among the live values.
  // The bytes that an access touches over the whole domain, counting each once.
  double footprint(const Access& access, const DimValues& sizes) const;
};

std::vector<ValueId> operands_of(const Write& store);

// The dims that the kernel and its siblings depend on, by ascending id.
std::vector<Expr> dim_variables(const Kernel& kernel);
// What the kernel calls each dim, by id: n0, n1, ... for those that it uses.
std::vector<std::string> dim_names(const Kernel& kernel);

}  // namespace ks
