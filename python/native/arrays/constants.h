#pragma once

#include <nanobind/nanobind.h>

#include "runtime/program/constants.h"

namespace ks::python {

// `given` has a (name, array, is_frozen, is_mapped) for each constant, from _constants.py. It needs
// the GIL, and keeps the arrays alive.
class GivenConstants {
 public:
  GivenConstants(const nanobind::list& given, nanobind::handle library_for, const Device& device);

  const ConstantValues& values() const { return values_; }

 private:
  std::vector<std::shared_ptr<const void>> arrays_;
  ConstantValues values_;
};

}  // namespace ks::python
