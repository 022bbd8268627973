#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "codegen/ir/kernel.h"
#include "codegen/render/guards.h"
#include "codegen/render/render.h"

namespace ks {

enum class Variant : std::uint8_t { Guarded, General };

// Lines of C++.
class Code {
 public:
  void line(std::string text) { lines_.push_back(std::move(text)); }
  void append(const Code& more);
  // `open`, then `body` indented, then `close`.
  void block(std::string open, const Code& body, std::string close);
  std::string text() const;

 private:
  std::vector<std::string> lines_;
};

// What a schedule contributes to a kernel, beside its functors.
struct Schedule {
  std::string_view header;  // In the target's schedule folder.
  int width = 1;
  std::vector<std::pair<std::string_view, std::int64_t>> constants;  // Config's other members.
  std::vector<std::string_view> scalars;  // The names of what Launch::arguments holds so far.
  std::vector<Launch> launches;
  Expr scratch_bytes;
  // CUDA: how many blocks must fit on a multiprocessor. Left to itself, as with 0, ptxas may spill
  // a few registers to fit one more.
  int resident_blocks = 0;
  // Set if its first launch does nothing but lay the left factor out in scratch memory. Equal
  // texts mean equal layouts.
  std::string staged_form;
};

// What all the functors of one kernel share, and the frame around them.
class KernelWriter {
 public:
  KernelWriter(const Problem& problem, Variant variant);  // `problem` must outlive it.

  const Problem& problem() const { return *problem_; }
  const Kernel& kernel() const { return problem_->kernel; }
  Variant variant() const { return variant_; }
  Guards& guards() { return guards_; }

  // For a kernel with several parts: to one of them, whose buffers may go on after the whole
  // kernel's, and at last back to that.
  void turn_to(const Problem& problem);
  bool is_at_a_part() const { return problem_ != whole_; }
  std::string define_config(const Schedule& part);  // Returns its name.

  void include(std::string_view header);  // From the target's schedule folder.
  std::string new_name();
  void overlap_earlier_launch() { overlaps_ = true; }
  void use_math() { uses_math_ = true; }
  // The alignment, in bytes, that an access to `count` elements at `offset` may rely on.
  int alignment(int buffer, const Expr& offset, std::int64_t count);
  void note_read(int buffer, std::int64_t count);
  void note_gather(int buffer, const Expr& offset);  // Each lane is a load of its own.
  // On CUDA, that functors read these from a copy in shared memory, of whole 16-byte chunks.
  void set_staged(std::set<int> buffers) { staged_ = std::move(buffers); }
  bool is_staged(int buffer) const { return staged_.contains(buffer); }
  // On the CPU, the name of a local of that type, through which this store streams.
  std::string stream_writer_for(const Write& store, std::string type);
  // That a buffer of the parts' own starts so many bytes into the scratch memory.
  void note_in_scratch(int buffer, const Expr& offset) { scratch_offsets_[buffer] = offset; }
  // Adds a map of a buffer to the kernel's arguments, and returns an expression for it.
  std::string tensor_map(int buffer, TensorMap<Expr> map);

  // An index as C++. `variable` spells those that are not dims.
  using Speller = std::function<std::string(const Atom&)>;
  std::string print(const Expr& index, const Speller& variable = {});
  // For a number that the schedule's own arithmetic reaches.
  void note_magnitude(const Expr& index);

  RenderedKernel finish(Schedule schedule, const Code& body);

 private:
  std::string print_atom(const Atom& atom, const Speller& variable);
  std::string_view index_type();
  std::string vector_type(std::int64_t width) const;

  void write_config(const Schedule& schedule, std::string_view name);

  const Problem* whole_;
  const Problem* problem_;
  Variant variant_;
  Code includes_;
  Code configs_;
  int part_count_ = 0;
  Guards guards_;
  std::vector<std::string> dim_names_;
  std::vector<int> alignments_;
  std::vector<std::int64_t> read_counts_;
  std::map<int, Gather> gathers_;
  std::set<int> staged_;
  std::map<int, Expr> scratch_offsets_;  // By buffer.
  std::vector<KernelArgument> tensor_maps_;
  std::vector<Expr> large_magnitudes_;
  std::map<std::ptrdiff_t, std::string> stream_writer_types_;  // By store.
  int names_ = 0;
  bool uses_math_ = false;
  bool overlaps_ = false;
};

}  // namespace ks
