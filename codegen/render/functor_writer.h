#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/render/bit_provenance.h"
#include "codegen/render/kernel_writer.h"
#include "codegen/render/word_plan.h"

namespace ks {

// Some of a kernel's stores and checks.
struct Effects {
  std::vector<const Write*> stores;
  std::vector<int> checks;

  bool empty() const { return stores.empty() && checks.empty(); }
};

Effects all_effects(const Kernel& kernel);

// Writes the statements of one functor, which works on the packet `at`. The one emitter for both
// targets. A value is written when it is first asked for, as a Vec with the layout's width or, if
// all lanes agree, with one lane.
class FunctorWriter {
 public:
  // `writer` and `facts` must outlive it.
  FunctorWriter(KernelWriter& writer, const LaneFacts& facts, bool streaming);

  // Has the values marked in `invariant` written once, by the enclosing functor.
  void nest_in(FunctorWriter& outer, const std::vector<bool>& invariant);
  // For a further packet in the scope that `earlier` wrote to, whose statements it reuses.
  void follow(const FunctorWriter& earlier) { names_ = earlier.names_; }
  // Has the schedule supply a value: `expression` is a Vec of `lanes` lanes.
  void define(ValueId id, const std::string& expression, int lanes);

  std::string packet(ValueId id);  // At full width.
  // Where the packet lies, if it is a plain run of memory with this alignment in bytes.
  std::optional<std::string> address_of(ValueId id, int alignment);
  // Every read comes before every write, since a buffer may be updated in place.
  void write(const Effects& effects);

  Code& code() { return code_; }

 private:
  struct Written {
    std::string name;
    int lanes = 0;
  };

  std::string store(const Write& store);
  void check(int fault);

  Written value(ValueId id);
  std::string operand(ValueId id, int lanes);
  std::string mask_of(ValueId mask);
  std::string let(const std::string& expression);

  std::string position(ValueId id);
  std::string map(const Value& value, int lanes);
  std::string load(ValueId id);
  std::optional<std::string> look_up_vectors(ValueId load);
  std::optional<std::string> look_up(ValueId load);
  std::string as_bytes(ValueId id);
  std::string window(int id);
  std::string bytes_of(int window, const std::vector<int>& bytes);
  bool is_relocated(int buffer) const;
  std::string only_if(ValueId uniform_mask, const std::string& read);
  std::string from_words(const WordPlan& plan, DType dtype);
  std::optional<WordPlan> word_plan_for(ValueId id);

  std::string scalar(const Expr& index);
  std::string address(int buffer, const Expr& offset);
  std::string each_lane(const Expr& index, DType dtype);

  KernelWriter& writer_;
  const Kernel& kernel_;
  const LaneFacts& facts_;
  BitProvenance provenance_;
  int lanes_;
  bool streaming_;
  FunctorWriter* outer_ = nullptr;
  std::vector<bool> invariant_;
  std::map<ValueId, Written> written_;
  std::map<std::string, std::string> names_;  // By expression.
  Code code_;
};

// The templates' name for a way of combining values.
std::string_view combiner_name(Op op);

// Spells the Loop variables.
std::string loop_variable(const Atom& variable);

}  // namespace ks
