#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace ks {

struct CommandResult {
  bool succeeded = false;
  std::string output;  // stdout and stderr.
};

// Runs the program at arguments[0], with no shell, and waits for it. `variable` is a NAME=VALUE
// for its environment. A stop kills it with all that it has started, and nothing else does: after
// a terminal's Ctrl-C, which the host may have a use of its own for, it is run again.
CommandResult run_command(const std::vector<std::string>& arguments, std::string_view input = {},
                          std::string variable = {}, const std::stop_token& stop = {});

}  // namespace ks
