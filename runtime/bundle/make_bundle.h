#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/bundle/architecture.h"
#include "runtime/bundle/bundle.h"

namespace ks {

// Compiles all that any call could need, for each destination, with the winners that the store has
// for its model. `store` may be null.
Bundle make_bundle(std::string descriptor, std::span<const Destination> destinations,
                   std::shared_ptr<Store> store);

}  // namespace ks
