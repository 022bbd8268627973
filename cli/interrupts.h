#pragma once

#include <functional>

namespace ks::cli {

// Runs the command so that SIGINT, SIGTERM or SIGHUP ends it by that signal, as usual, but only
// once it has stopped its compilers and removed their files. Long compiles show their progress.
bool run_interruptibly(const std::function<bool()>& action);

}  // namespace ks::cli
