#include "child_process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <stdexcept>

namespace ks::test {
namespace {

constexpr unsigned kMostSeconds = 300;

// An exception must end the child, and not unwind into the parent's tests.
[[noreturn]] void answer(int pipe_end, const std::function<std::string()>& work) noexcept {
  alarm(kMostSeconds);
  const std::string text = work();
  _exit(write(pipe_end, text.data(), text.size()) == std::ssize(text) ? 0 : 1);
}

}  // namespace

std::string in_child_process(const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw std::runtime_error("cannot start a child process");
  if (child == 0) answer(ends[1], work);

  close(ends[1]);
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(ends[0], block.data(), block.size())) > 0;) {
    text.append(block.data(), count);
  }
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) throw std::runtime_error(strsignal(WTERMSIG(status)));
  if (status != 0) throw std::runtime_error("a child process failed");
  return text;
}

}  // namespace ks::test
