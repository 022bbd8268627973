#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/skeletons/products/shape.h"

namespace ks {

// Writes the functors that a product's schedule takes, in its order, and then the call. In each
// functor, the segment of `at` is the batch.
class ProductWriter {
 public:
  // `values` are the kernel's, and any that the schedule has added. The rest must outlive it.
  ProductWriter(KernelWriter& writer, ValueDag values, Code& body);

  ValueId cast(ValueId id, DType dtype) { return scope_.values.convert(Op::Cast, id, dtype); }

  // (at) -> a packet of `value`, with these checks made.
  void packets(std::string_view name, ValueId value, const Layout& layout,
               const std::vector<int>& checks = {}, bool prefetching = false);
  // The same, or the templates' None for kNoValue.
  void packets_or_none(std::string_view name, ValueId value, const Layout& layout);
  // The same, but it gives only the address of a packet that can be copied 16 bytes at a time.
  void packets_or_addresses(std::string_view name, ValueId value, const Layout& layout,
                            const std::vector<int>& checks);
  // (at, total): all that follows the sum.
  void results(const Layout& layout);

  void call(std::string_view schedule, const Shape& extents);  // In the order of Extents.

 private:
  void narrow_scope(ValueId value, const std::vector<int>& checks);
  void define(std::string_view name, std::string_view parameters, const Code& statements);

  KernelWriter& writer_;
  Code& body_;
  Kernel scope_;  // Only what one functor needs is live in it.
  std::vector<std::string> names_;
};

// A schedule's launches, which it tells apart by their `phase`.
void set_phases(Schedule& schedule, std::vector<Launch> launches);

// Sends more than kMostVectors rows to the general variant.
void guard_vectors(KernelWriter& writer, const Expr& rows);

int register_count(const Problem& problem);  // The CPU's vector registers.

}  // namespace ks
