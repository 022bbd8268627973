#pragma once

#include <string>

#include "codegen/ir/kernel.h"

namespace ks {

// Step::signature. Tuning keys hash this text, so any change to it orphans the stored winners.
std::string signature_of(const Kernel& kernel);
// What may still differ between kernels that have one signature, and so change their code.
std::string beyond_signature(const Kernel& kernel);

}  // namespace ks
