#pragma once

#include <string>
#include <unordered_map>

#include "codegen/descriptor/json.h"
#include "codegen/descriptor/tensor.h"

namespace ks::descriptor {

// The names of a descriptor's dims and tensors, and the readers of the JSON that mentions them.
class Scope {
 public:
  struct Names {
    std::unordered_map<std::string, Expr> dims;
    std::unordered_map<std::string, Tensor> tensors;
  };

  // While it lives, a called descriptor's names take the place of the scope's.
  class Inner {
   public:
    Inner(Scope& scope, Names names) : scope_(scope), outer_(std::move(names)) { exchange(); }
    Inner(const Inner&) = delete;
    Inner& operator=(const Inner&) = delete;
    ~Inner() { exchange(); }

   private:
    void exchange();

    Scope& scope_;
    Names outer_;
  };

  bool is_within_call() const { return is_within_call_; }
  Lowering& lowering() { return lowering_; }
  Memory& memory() { return memory_; }

  void define_dim(const Cursor& place, Dim dim);
  void define_tensor(const Cursor& name, Tensor tensor);
  // Makes a tensor's name stand for another view, as `unsqueeze_` does.
  void rebind(const Cursor& name, Tensor tensor) { tensors_.at(name.string()) = std::move(tensor); }

  bool is_tensor(const Cursor& name) const;
  const Tensor& tensor(const Cursor& name) const;
  // The present value of a tensor, a number, or a size as a number.
  Value value(const Cursor& operand);
  // An integer, or an expression over the dims.
  Expr size(const Cursor& expression);
  std::vector<Expr> sizes(const Cursor& list);
  std::vector<Expr> axis_sizes(const Cursor& list);  // No more than a tensor may have axes.

 private:
  void check_new_name(const Cursor& place, const std::string& name) const;

  Lowering lowering_;
  Memory memory_;
  std::unordered_map<std::string, Expr> dims_;
  std::unordered_map<std::string, Tensor> tensors_;
  bool is_within_call_ = false;
};

}  // namespace ks::descriptor
