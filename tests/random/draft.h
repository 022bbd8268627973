#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "codegen/ir/graph.h"

namespace ks::test {

// A descriptor in the shorthand of support/script.h, a line to each entry.
using Script = std::vector<std::string>;

std::string descriptor_of(const Script& script);

// Draws the same numbers on every machine.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(engine_() % (high - low + 1));
  }
  bool one_in(int n) { return between(1, n) == 1; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }
  std::vector<int> permutation(int size);

 private:
  std::mt19937_64 engine_;
};

// A tensor that a draft has named.
struct Named {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
};

// A descriptor that grows one step at a time. It asks the front end for each result's dtype and
// shape, and so knows no op's rules: a step that breaks one throws std::invalid_argument.
class Draft {
 public:
  // Trials go up to this multiple of each dim's opt size.
  static constexpr int kGrowth = 2;

  explicit Draft(Dice& dice);

  const Script& script() const { return script_; }
  const std::vector<Named>& tensors() const { return tensors_; }

  // Each adds a line. `call` is what follows the "=".
  Named define(const std::string& call, int results = 1);
  void update(const std::string& call) { script_.push_back(call); }
  // With random strides, now and then.
  Named input(DType dtype, const Shape& shape);
  Named input(const Shape& shape) { return input(dtype(), shape); }
  void output(const Named& tensor);
  // Lets later steps use it.
  void offer(Named tensor) { tensors_.push_back(std::move(tensor)); }
  void check() const;

  Named tensor();  // One of tensors(), and most often the last.
  DType dtype();
  Expr size();
  Shape shape();

  std::string text(const Expr& size) const;
  std::string text(const Shape& shape) const;

 private:
  Graph parse(const std::string& outputs) const;
  Strides strides(const Shape& shape, bool may_overlap);

  Dice* dice_;
  Script script_;
  std::vector<std::string> dim_names_;
  std::vector<Expr> dims_;
  DimValues greatest_;
  std::vector<Named> tensors_;
};

// A valid descriptor that depends on nothing but the dice.
Script random_script(Dice& dice, bool with_products);

}  // namespace ks::test
