#pragma once

#include <nanobind/nanobind.h>

#include "runtime/user/package.h"

namespace ks::python {

// Python holds snapshots of users' kernels as the bytes of a package with no descriptor.
inline std::vector<KernelSnapshot> snapshots_in(const nanobind::bytes& package) {
  return unpack({package.c_str(), package.size()}).kernels;
}

}  // namespace ks::python
