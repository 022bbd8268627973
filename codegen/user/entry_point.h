#pragma once

// The source that goes around a user's: a config's macros before it, and after it a check that the
// arguments fit the entry point.

#include <optional>
#include <string>
#include <string_view>

#include "codegen/user/user_kernel.h"

namespace ks {

// The file's entry, with the config's values in place of parameters.
std::string entry_for(const KernelFile& file, const Config& config);

std::string translation_unit(const UserKernel& kernel, const Config& config,
                             std::string_view entry);

// If a compiler's first error is that check's, says in a sentence what does not fit.
std::optional<std::string> misfit_in(std::string_view log);

std::string empty_kernel(Target::Kind target);

}  // namespace ks
