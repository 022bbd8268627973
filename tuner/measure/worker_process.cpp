#include "tuner/measure/worker_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include "runtime/support/system.h"
#include "tuner/protocol/messages.h"

namespace ks {
namespace {

constexpr const char* kWorkerName = "kernsmith-worker";

[[noreturn]] void fail(int error, const std::string& what) {
  throw std::system_error(error, std::generic_category(), what);
}

// A copy that is out of the way of the numbers that the worker expects.
OwnedFile lifted(const OwnedFile& file) {
  OwnedFile copy(fcntl(file.get(), F_DUPFD_CLOEXEC, kWorkerFixture + 1));
  if (!copy) fail(errno, "cannot pass a file to the tuner's worker");
  return copy;
}

}  // namespace

std::string worker_path() {
  for (const std::string& folder : {library_folder(), executable_folder()}) {
    for (const char* step : {"/", "/../bin/", "/../libexec/"}) {
      std::string path = folder + step + kWorkerName;
      if (!folder.empty() && access(path.c_str(), X_OK) == 0) return path;
    }
  }
  throw std::runtime_error(
      "kernsmith-worker was not found. Tuning needs it beside Kernsmith's library or program, or "
      "in ../bin or ../libexec from there");
}

WorkerProcess::WorkerProcess(const std::string& path, const OwnedFile& fixture) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(errno, "cannot make a socket for the tuner's worker");
  }
  socket_ = OwnedFile(ends[0]);
  const OwnedFile its_socket = lifted(OwnedFile(ends[1]));
  const OwnedFile its_fixture = lifted(fixture);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, its_socket.get(), kWorkerSocket);
  posix_spawn_file_actions_adddup2(&actions, its_fixture.get(), kWorkerFixture);
  // In a group of its own it misses the terminal's Ctrl-C, which would pass for a crash.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::string name = path;
  const std::array<char*, 2> arguments = {name.data(), nullptr};
  const int error =
      posix_spawn(&pid_, path.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(error, "cannot start " + path);
}

WorkerProcess::~WorkerProcess() { end(); }

WorkerProcess::Ending WorkerProcess::end() {
  if (pid_ == 0) return {};
  kill(pid_, SIGKILL);
  int status = 0;
  pid_t ended = 0;
  do {
    ended = waitpid(pid_, &status, 0);
  } while (ended < 0 && errno == EINTR);
  pid_ = 0;

  if (ended < 0) return {"the worker ended"};  // A host that ignores SIGCHLD learns no more.
  if (WIFSIGNALED(status)) {
    const int signal = WTERMSIG(status);
    return {std::string("the worker died: ") + strsignal(signal), signal == SIGKILL};
  }
  return {"the worker exited with status " + std::to_string(WEXITSTATUS(status))};
}

}  // namespace ks
