#pragma once

#include <vector>

#include "codegen/fusion/group.h"

namespace ks {

// Lets scatters and updates of inputs work in place where no reader would notice, and adds copies
// to `groups` where one would. Returns, for each allocation, the allocation whose
// buffer it uses.
std::vector<int> update_in_place(const Work& work, std::vector<Group>& groups);

}  // namespace ks
