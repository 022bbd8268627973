#pragma once

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <unordered_map>

#include "sim/exec/kernel.h"
#include "sim/ptx/syntax.h"

namespace ks::sim {

// The rows that hold an operand. `high` matters only for 64 bits.
struct Value {
  Row low = kZeroRow;
  Row high = kZeroRow;
};

struct Symbol {
  enum Kind : uint8_t { Register, Variable, Label };

  Kind kind = Register;
  Type type;
  Value rows;                   // of a register
  Space space = Space::Global;  // where a variable really is: a call's .param is local memory
  uint64_t address = 0;         // within that space; a label's number
  bool is_dynamic_shared = false;
  std::span<const ptx::Operand> branch_targets;
};

// The address of a module's .global or .const variable.
using GlobalAddress = std::function<uint64_t(std::string_view name)>;

// Decodes one kernel, with every call inlined. Throws Error(InvalidPtx) for anything it does not
// understand. The caller fills in Kernel::source.
Kernel decode_kernel(const ptx::Module& module, const ptx::Function& entry,
                     const GlobalAddress& global_address);

// Owns a kernel while it is being decoded: its names, memory layout, rows and steps.
class Builder {
 public:
  Builder(const ptx::Module& module, const GlobalAddress& global_address);
  Kernel build(const ptx::Function& entry);

  Kernel& kernel() { return kernel_; }
  int target() const { return module_.target; }
  bool is_exact_target() const { return module_.exact_target; }
  bool in_call() const { return frames_.size() > 1; }

  // Null if the name is not declared.
  const Symbol* find(std::string_view name);
  Row new_register();
  // A row that is dead outside the instruction that makes it.
  Row new_temporary();
  bool is_temporary(Row row) const { return is_temporary_[row]; }
  Row preset(Preset::Kind kind, uint32_t value);
  // The offset of dynamic shared memory, which is known only once all static variables are.
  Row dynamic_shared_base() const { return dynamic_shared_base_; }
  Row carry() const { return carry_; }

  uint32_t new_label();
  void place_label(uint32_t label);
  uint32_t return_label() const { return frames_.back().return_label; }

  const ptx::Function* function(std::string_view name) const;
  // Decodes the body of `callee` in place, with its results and parameters bound to `actuals`.
  void inline_call(const ptx::Function& callee, const std::vector<Symbol>& actuals);

 private:
  struct Scope {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, const ptx::Variable*> register_ranges;
  };
  struct Frame {
    const ptx::Function* function;
    size_t first_scope;
    uint32_t return_label;
  };

  void declare_parameters(const ptx::Function& entry);
  void decode_scope(const ptx::Scope& scope);
  Symbol define(const ptx::Variable& variable);
  const Symbol* find_in(Scope& scope, std::string_view name);
  void finish(const ptx::Function& entry);

  const ptx::Module& module_;
  const GlobalAddress& global_address_;
  Kernel kernel_;
  std::vector<Scope> scopes_;
  std::vector<Frame> frames_;
  std::map<const ptx::Variable*, Symbol> statics_;  // one instance however often they are inlined
  std::map<std::pair<Preset::Kind, uint32_t>, Row> presets_;
  std::vector<uint32_t> labels_;  // the step of each
  std::vector<bool> is_temporary_;
  size_t statements_ = 0;
  uint64_t dynamic_shared_alignment_ = 1;
  Row dynamic_shared_base_;
  Row carry_;
};

}  // namespace ks::sim
