#pragma once

// A descriptor and users' kernels as one text, for jobs and workers. With kernels it is not JSON,
// so whatever takes only descriptors, as an import does, refuses it.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/user/snapshot.h"

namespace ks {

struct Package {
  std::string descriptor;
  std::vector<KernelSnapshot> kernels;
};

// With no kernels, it is the descriptor itself.
std::string pack(std::string_view descriptor, std::span<const KernelSnapshot> kernels);

bool holds_source(std::string_view package);

// Only for text from someone who may run code here. Damage throws std::invalid_argument.
Package unpack(std::string_view package);

}  // namespace ks
