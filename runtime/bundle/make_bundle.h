#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/bundle/architecture.h"
#include "runtime/bundle/bundle.h"

namespace ks {

// Each of `architectures` is "ARCH" or "ARCH=MODEL", as docs/ship-to-cpp.md has them. With none,
// `device` is the destination.
std::vector<Destination> destinations_named(std::span<const std::string> architectures,
                                            const std::string& device, Store& store);

// Compiles all that any call could need, for each destination, with the winners that the store has
// for its model. `store` may be null.
Bundle make_bundle(std::string descriptor, std::span<const Destination> destinations,
                   std::shared_ptr<Store> store, std::span<const KernelSnapshot> kernels = {});

// The program will keep these inputs from call to call, starting from values that are given as
// constants are. They must have fixed sizes, and be a call's last.
void keep_as_state(Bundle& bundle, std::span<const std::string> names);

}  // namespace ks
