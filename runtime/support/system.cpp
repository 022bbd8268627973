#include "runtime/support/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "runtime/support/digest.h"

namespace ks {
namespace {

struct stat status_of(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw_errno("cannot inspect a file");
  return status;
}

// A process group would be simpler, but a terminal's signals would then miss it, and it would
// outlive a host that they end.
void kill_tree(pid_t root) {
  kill(root, SIGSTOP);  // So that it starts no more, and reaps none.
  const std::string list = fmt::format("/proc/{0}/task/{0}/children", root);
  if (const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::fopen(list.c_str(), "re"),
                                                                 std::fclose}) {
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the system wrote them.
    for (pid_t child = 0; std::fscanf(file.get(), "%d", &child) == 1;) kill_tree(child);
  }
  kill(root, SIGKILL);
}

// In a host that ignores SIGCHLD the wait ends with no status, which then reads as success.
int wait_for(pid_t child, const std::stop_token& stop) {
  {
    // Until it is reaped, its number is no other process's.
    const std::stop_callback killer(stop, [child] { kill_tree(child); });
    siginfo_t ending{};
    while (waitid(P_PID, child, &ending, WEXITED | WNOWAIT) < 0 && errno == EINTR) {
    }
  }
  int status = 0;
  waitpid(child, &status, WNOHANG);
  return status;
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::vector<std::string> split_paths(std::string_view text) {
  std::vector<std::string> paths;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find(':', begin), text.size());
    if (end > begin) paths.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return paths;
}

std::vector<std::string> search_path(const char* name) {
  std::vector<std::string> folders = split_paths(environment(name));
  std::erase_if(folders, [](const std::string& folder) { return !folder.starts_with('/'); });
  return folders;
}

void throw_errno(std::string_view what) {
  const int error = errno;
  throw std::system_error(error, std::generic_category(), std::string(what));
}

bool is_terminal(int descriptor) { return isatty(descriptor) && environment("TERM") != "dumb"; }

bool is_file(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::string parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  return realpath(path.c_str(), resolved.data()) ? resolved.data() : "";
}

std::string executable_folder() { return parent_of(real_path("/proc/self/exe")); }

std::string library_folder() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&library_folder), &found);
  // Where this code is part of the program, the name is argv[0], which need not be a path.
  const std::string name = found.dli_fname ? found.dli_fname : "";
  const std::string path = name.find('/') == std::string::npos ? "" : real_path(name);
  return path.empty() ? executable_folder() : parent_of(path);
}

File File::open(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw_errno(fmt::format("cannot open {}", path));
  return File(descriptor);
}

File File::in_memory(std::string_view contents) {
  const int descriptor = memfd_create("kernsmith", MFD_CLOEXEC);
  if (descriptor < 0) throw_errno("cannot make a file in memory");
  return File(descriptor, contents);
}

File::File(int descriptor, std::string_view contents) : descriptor_(descriptor) {
  for (std::size_t done = 0; done < contents.size();) {
    const ssize_t count = pwrite(descriptor, &contents[done], contents.size() - done, done);
    if (count < 0 && errno != EINTR) {
      close(descriptor);
      throw_errno("cannot write a file in memory");
    }
    done += std::max<ssize_t>(count, 0);
  }
}

File::~File() { close(descriptor_); }

std::int64_t File::size() const { return status_of(descriptor_).st_size; }

std::uint64_t File::inode() const { return status_of(descriptor_).st_ino; }

std::string File::read(std::int64_t offset, std::size_t limit) const {
  std::string text(std::min<std::size_t>(limit, std::max<std::int64_t>(size() - offset, 0)), '\0');
  std::size_t done = 0;
  while (done < text.size()) {
    const ssize_t count = pread(descriptor_, &text[done], text.size() - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_errno("cannot read a file");
    done += std::max<ssize_t>(count, 0);
  }
  text.resize(done);
  return text;
}

std::string fingerprint(const std::string& path) {
  // The start of an ELF file holds its build id, and the end the size of every section.
  constexpr std::int64_t kSample = 32 << 10;
  const File file = File::open(path);
  return digest({std::to_string(file.size()), file.read(0, kSample),
                 file.read(std::max<std::int64_t>(file.size() - kSample, 0))});
}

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
