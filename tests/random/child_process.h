#pragma once

#include <functional>
#include <string>

namespace ks::test {

// What `work` returns in a forked child, where a crash or a ruined CUDA context harms nothing else.
// Throws std::runtime_error if the child dies or hangs. This process must not have started CUDA.
std::string in_child_process(const std::function<std::string()>& work);

}  // namespace ks::test
