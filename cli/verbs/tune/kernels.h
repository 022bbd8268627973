#pragma once

// How `tune` shows a kernel's search.

#include <string>

#include "cli/verbs/report.h"
#include "tuner/tune.h"

namespace ks::cli {

Json kernel_json(const KernelReport& kernel);
void print_kernel(const KernelReport& kernel, bool estimated);
// For a progress bar.
std::string describe_progress(std::string name, const TuneProgress& progress, bool estimated);

}  // namespace ks::cli
