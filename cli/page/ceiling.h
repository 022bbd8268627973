#pragma once

#include "cli/page/page.h"

namespace ks::cli {

// Times copies on the section's device, if this machine has one that is free. Otherwise it says why
// not in the section.
void measure_ceilings(DeviceSection& section);

}  // namespace ks::cli
