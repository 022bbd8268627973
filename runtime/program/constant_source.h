#pragma once

#include <cstddef>

#include "runtime/program/constants.h"
#include "runtime/program/footprint.h"

namespace ks {

Footprint declared_footprint(const Graph& graph, const Input& constant);

// Throws std::invalid_argument if the value is not what was declared.
void check_constant(const Graph& graph, const Input& declared, const ConstantValue& value);

// Brings a constant's value to a device, with the strides that were declared for it. Its arguments
// must outlive it.
class ConstantSource {
 public:
  // The value has been checked.
  ConstantSource(const Graph& graph, const Input& declared, const ConstantValue& value);

  // For as long as the caller's value lasts: that itself, if a kernel can read it where it is.
  Memory lend(Device& device, int alignment) const;
  // For good: a copy, unless calls only read it and its owner vouches for it.
  Memory keep(Device& device) const;
  // Frees the memory of a mapped file, until it is read again.
  void release_pages() const;

 private:
  TensorView view() const;
  Memory copy(Device& device) const;

  const ConstantValue& value_;
  bool is_updated_;
  Footprint declared_;
  std::vector<std::int64_t> strides_;  // The value's.
};

}  // namespace ks
