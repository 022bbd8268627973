#pragma once

#include <string>
#include <vector>

#include "runtime/compile/compiler.h"

namespace ks::test {

// What a CPU kernel leaves undefined, and neither libm nor libc has. A test's own process has much
// more, so that the kernel loads there proves nothing.
std::vector<std::string> symbols_needed_from_host(const Binary& binary);

}  // namespace ks::test
