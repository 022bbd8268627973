#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "codegen/reference/nodes.h"
#include "codegen/reference/ranking.h"

namespace ks::reference {

std::int64_t product(std::span<const std::int64_t> sizes);
Sizes row_major_strides(const Sizes& shape);

// Steps through a shape in row-major order, and round again, keeping a strided offset.
class Odometer {
 public:
  Odometer(Sizes shape, Sizes strides)
      : shape_(std::move(shape)), strides_(std::move(strides)), index_(shape_.size()) {}

  const Sizes& index() const { return index_; }
  std::int64_t offset() const { return offset_; }

  void advance() {
    for (std::size_t axis = shape_.size(); axis-- > 0; index_[axis] = 0) {
      offset_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) return;
      offset_ -= strides_[axis] * shape_[axis];
    }
  }

 private:
  Sizes shape_;
  Sizes strides_;
  Sizes index_;
  std::int64_t offset_ = 0;
};

// Evaluates a node's index at each position of `domain`, to give places: row-major positions in
// `target`. The task must outlive it.
class Places {
 public:
  static constexpr std::int64_t kOutside = -1;  // Only for a Pad node.

  // Throws a Fault if an index operand is out of range.
  Places(const Task& task, Sizes domain, Sizes target);

  struct Strided {
    std::int64_t start = 0;
    Sizes strides;
  };
  std::optional<Strided> as_strided() const;

  // Calls visit(position, place) in order of position.
  template <class Visit>
  void for_each(const Visit& visit) const {
    Odometer odometer(domain_, Sizes(domain_.size()));
    for (std::int64_t position = 0, count = product(domain_); position < count;) {
      for (const std::int64_t place : next_chunk(odometer, position, count)) {
        visit(position++, place);
      }
    }
  }

  // An index operand that is not exact may lead to several places.
  bool is_certain(std::int64_t position) const;
  std::int64_t candidate_count(std::int64_t position) const;
  Sizes candidates(std::int64_t position) const;

 private:
  Range values_of(std::size_t index_operand, std::int64_t position) const;
  Sizes next_chunk(Odometer& odometer, std::int64_t begin, std::int64_t end) const;

  const Task& task_;
  Sizes domain_;
  Sizes target_;
  Sizes limits_;
  std::span<const Estimate* const> index_operands_;
};

}  // namespace ks::reference
