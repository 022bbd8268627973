#include "runtime/support/command.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <fstream>
#include <iterator>
#include <system_error>
#include <thread>

#include "runtime/support/system.h"

namespace ks {
namespace {

enum class Victims : bool { Leaves, All };

// A process group would be simpler, but a terminal's signals would then miss it, and it would
// outlive a host that they end.
void kill_in_tree(pid_t root, Victims victims) {
  kill(root, SIGSTOP);  // So that it starts no more, and reaps none.
  std::ifstream list(fmt::format("/proc/{0}/task/{0}/children", root));
  const std::vector<pid_t> children(std::istream_iterator<pid_t>(list), {});
  for (const pid_t child : children) kill_in_tree(child, victims);
  kill(root, victims == Victims::All || children.empty() ? SIGKILL : SIGCONT);
}

bool has_ended(pid_t child) {
  siginfo_t ending{};
  return waitid(P_PID, child, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid != 0;
}

// A driver whose tools are killed reaps them and ends. Killed with them, it would leave zombies to
// init, which in a container may never reap.
void kill_command(pid_t child) {
  constexpr int kMostMilliseconds = 200;
  kill_in_tree(child, Victims::Leaves);
  for (int waited = 0; waited < kMostMilliseconds && !has_ended(child); ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (!has_ended(child)) kill_in_tree(child, Victims::All);
}

// In a host that ignores SIGCHLD the wait ends with no status, which then reads as success.
int wait_for(pid_t child, const std::stop_token& stop) {
  {
    // Until it is reaped, its number is no other process's.
    const std::stop_callback killer(stop, [child] { kill_command(child); });
    siginfo_t ending{};
    while (waitid(P_PID, child, &ending, WEXITED | WNOWAIT) < 0 && errno == EINTR) {
    }
  }
  int status = 0;
  waitpid(child, &status, WNOHANG);
  return status;
}

}  // namespace

CommandResult run_command(const std::vector<std::string>& arguments, std::string_view input,
                          std::string variable, const std::stop_token& stop) {
  // Files and not pipes: nothing can block, and a process forked meanwhile holds no end open.
  const File in = File::in_memory(input);
  const File out = File::in_memory();
  std::vector<char*> argv;
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  const std::string replaced = variable.substr(0, variable.find('=')) + '=';
  std::vector<char*> variables;
  for (char** entry = environ; entry && *entry; ++entry) {
    if (!std::string_view(*entry).starts_with(replaced)) variables.push_back(*entry);
  }
  if (!variable.empty()) variables.push_back(variable.data());
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run " + arguments[0]);
  }

  const int status = wait_for(child, stop);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT && !stop.stop_requested()) {
    return run_command(arguments, input, std::move(variable), stop);
  }
  return {.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0, .output = out.read()};
}

}  // namespace ks
