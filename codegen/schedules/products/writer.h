#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/render/prefetch.h"
#include "codegen/schedules/products/shape.h"

namespace ks {

// Writes the functors that a product's schedule takes, in its order, and then the call. In each
// functor, the segment of `at` is the batch.
class ProductWriter {
 public:
  // `values` are the kernel's, and any that the schedule has added. The rest must outlive it.
  ProductWriter(KernelWriter& writer, ValueDag values, Code& body);

  const Target& target() const { return writer_.problem().target; }
  ValueDag& values() { return scope_.values; }
  ValueId factor(const Factor& factor);  // In normal form, if it is dequantised.
  ValueId cast(ValueId id, DType dtype) { return scope_.values.convert(Op::Cast, id, dtype); }

  // (at) -> a packet of `value`, with these checks made.
  void packets(std::string_view name, ValueId value, const Layout& layout,
               const std::vector<int>& checks = {}, bool prefetching = false);
  // The same, with code of its own for each of `phases` consecutive values of a Loop variable, so
  // that what repeats after so many is at fixed places. It asks for memory `lead` values ahead.
  void packets_in_phases(std::string_view name, ValueId value, const Layout& layout,
                         const std::vector<int>& checks, int loop, std::int64_t phases,
                         std::int64_t lead);
  // The same, or the templates' None for kNoValue.
  void packets_or_none(std::string_view name, ValueId value, const Layout& layout);
  // The same, but it gives only the address of a packet that can be copied 16 bytes at a time.
  void packets_or_addresses(std::string_view name, ValueId value, const Layout& layout,
                            const std::vector<int>& checks);
  // (at, parameters...) -> a packet of `value`, in which each argument is the given expression.
  void function(std::string_view name, ValueId value,
                const std::vector<std::pair<ValueId, std::string>>& arguments, const Layout& layout,
                std::string_view parameters);
  // (at, total): all that follows the sum. As an array, it has one for each right factor.
  void results(const Layout& layout, bool as_array = false);

  // For functors of other forms. The statements make these checks, and return `wrapper(roots...)`.
  Code statements(const std::vector<ValueId>& roots, const Layout& layout,
                  const std::vector<int>& checks, std::string_view wrapper = "");
  Code requests(ValueId value, const Layout& layout, Lead lead);  // For memory that it will need.
  // The same, for every load however small.
  Code all_requests(const std::vector<ValueId>& roots, const Layout& layout, Lead lead);
  Code result_requests(const Layout& layout);  // For the memory that results() touches at `at`.
  // The statements of each phase of packets_in_phases().
  std::vector<Code> phased(ValueId value, const Layout& layout, const std::vector<int>& checks,
                           int loop, std::int64_t phases, std::int64_t lead);
  void define(std::string_view name, std::string_view parameters, const Code& statements);
  void value(std::string_view name, std::string_view expression);
  // Passes the last `count` functors as one value, made by a call that starts with `opening`.
  void bundle(std::string_view name, int count, std::string_view opening);
  void none() { names_.emplace_back("None{}"); }

  void call(std::string_view schedule, const Shape& extents);  // In the order of Extents.

 private:
  void narrow_scope(const std::vector<ValueId>& roots, const std::vector<int>& checks);

  KernelWriter& writer_;
  Code& body_;
  Kernel scope_;  // Only what one functor needs is live in it.
  std::vector<std::string> names_;
};

// A schedule's launches, which it tells apart by their `phase`.
void set_phases(Schedule& schedule, std::vector<Launch> launches);

// On CUDA: `splits` blocks for each of a batch's `tiles`, and then a launch that adds their sums.
void launch_in_splits(KernelWriter& writer, const ProductShape& shape, const Expr& tiles, int block,
                      std::int64_t splits, Schedule& schedule);

// Schedule::staged_form, where `details` is all else that the layout depends on.
std::string staged_form(const ProductShape& shape, const Schedule& schedule,
                        std::string_view details = "");

// How many rows a gemv may multiply at once.
Parameter vector_counts(const Problem& problem);

// Sends more than kMostVectors rows to the general variant.
void guard_vectors(KernelWriter& writer, const Expr& rows);

int register_count(const Problem& problem);  // The CPU's vector registers.

}  // namespace ks
