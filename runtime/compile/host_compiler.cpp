#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <vector>

#include "runtime/compile/compiler.h"
#include "runtime/compile/instruction_set.h"
#include "runtime/compile/user_source.h"
#include "runtime/support/command.h"
#include "runtime/support/lazy.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

// A kernel may call libc and libm, and nothing else: its host need not have a C++ runtime.
constexpr std::string_view kFlags =
    "-O2 -std=c++17 -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv "
    "-fno-strict-aliasing -fno-stack-protector -Wno-psabi -nostdlib -shared -fPIC -pipe "
    "-fvisibility-inlines-hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics";

// After those. A user's source links as any library does, and its names stay its own.
constexpr std::string_view kUserFlags =
    "-O3 -fthreadsafe-statics -fvisibility=hidden -Wl,--as-needed -Wl,-z,defs";

std::vector<std::string> system_header_folders() {
  std::vector<std::string> folders = search_path("CPATH");
  for (std::string& folder : search_path("CPLUS_INCLUDE_PATH"))
    folders.push_back(std::move(folder));
  folders.insert(folders.end(), {"/usr/local/include", "/usr/include"});
  return folders;
}

void write_headers(const UserCode& code, const std::string& folder) {
  for (const auto& [name, text] : code.headers) {
    if (!(std::ofstream(folder + "/" + name, std::ios::binary) << text << std::flush))
      throw_errno("cannot write a kernel's headers for the compiler (set TMPDIR)");
  }
}

void append_words(std::vector<std::string>& words, std::string_view text) {
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(' '), text.size());
    words.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

bool is_program(const std::string& path) {
  return is_file(path) && access(path.c_str(), X_OK) == 0;
}

bool is_compiler_cache(const std::string& path) { return real_path(path).ends_with("ccache"); }

// Kernels need __builtin_shufflevector, which came with GCC 12. Distributions put the version in
// the file's name, so the compiler need not be started.
bool is_old_gcc(const std::string& path) {
  const std::string file = real_path(path);
  const std::size_t dash = file.rfind('-');
  if (dash == std::string::npos || !file.substr(0, dash).ends_with("g++")) return false;
  const long version = std::strtol(file.c_str() + dash + 1, nullptr, 10);
  return version > 0 && version < 12;
}

std::string find_on_path(const std::string& name) {
  for (const std::string& folder : search_path("PATH")) {
    std::string path = folder + "/" + name;
    if (is_program(path) && !is_compiler_cache(path)) return path;
  }
  return "";
}

std::string find_compiler() {
  const std::string chosen = environment("KERNSMITH_CXX");
  if (chosen.empty()) {
    for (const char* name : {"g++", "g++-12", "clang++", "c++"}) {
      if (std::string path = find_on_path(name); !path.empty() && !is_old_gcc(path)) {
        return path;
      }
    }
  } else {
    std::string path = chosen.find('/') == std::string::npos ? find_on_path(chosen) : chosen;
    if (is_program(path)) return path;
  }
  throw std::runtime_error(fmt::format(
      "CPU kernels need g++ 12 or later, or clang++, and none was found {}. Install one "
      "(`apt install g++`, or g++-12 where that is older), or set KERNSMITH_CXX to one",
      chosen.empty() ? "on PATH" : "at KERNSMITH_CXX=" + chosen));
}

bool has_room(const std::string& folder) {
  constexpr std::uint64_t kEnough = 16 << 20;
  struct statvfs status{};
  return statvfs(folder.c_str(), &status) == 0 && status.f_bavail * status.f_frsize >= kEnough;
}

// A name for the linker's output, in a folder that is private and is removed with it.
class OutputFile {
 public:
  OutputFile() {
    // /dev/shm serves where the disk is full or read-only.
    std::vector<std::string> parents = {environment("TMPDIR"), "/tmp", "/dev/shm"};
    std::ranges::stable_partition(parents, has_room);
    for (const std::string& parent : parents) {
      folder_ = parent + "/kernsmith-XXXXXX";
      if (!parent.empty() && mkdtemp(folder_.data())) return;
    }
    throw_errno("cannot make a folder for the compiler's output (set TMPDIR)");
  }
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);  // A compiler that is killed leaves its files.
  }

  const std::string& folder() const { return folder_; }
  std::string path() const { return folder_ + "/kernel.so"; }

 private:
  std::string folder_;
};

class HostCompiler final : public Compiler {
 public:
  explicit HostCompiler(const InstructionSet& instructions)
      : flags_(fmt::format("{} {}", kFlags, instructions.flags)) {}

  std::string identity() const override {
    return identity_.get([&] {
      // A wrapper stays the same when the compiler behind it changes, so it has to be asked.
      const bool wrapper = File::open(path()).read(0, 2) == "#!" || is_compiler_cache(path());
      return fmt::format("c++ {} {} {}", wrapper ? version() : "", fingerprint(path()), flags_);
    });
  }

  std::string identity_for(const UserCode& code) const override {
    return fmt::format("{} {}", kUserFlags,
                       digest_of_system_headers(code, system_header_folders()));
  }

  std::string description() const override { return fmt::format("{} ({})", version(), path()); }

 private:
  Binary compile_whole(std::string_view source, const UserUnit* user,
                       const std::stop_token& stop) const override {
    const OutputFile output;
    std::vector<std::string> command = {path()};
    append_words(command, flags_);
    if (user) {
      std::erase(command, "-nostdlib");
      append_words(command, kUserFlags);
      write_headers(*user->code, output.folder());
      command.push_back("-I" + output.folder());
    }
    // libgcc holds what the compiler may call for an operation that has no instruction.
    command.insert(command.end(), {"-o", output.path(), "-x", "c++", "-", "-lgcc"});
    if (user) command.insert(command.end(), user->code->options.begin(), user->code->options.end());
    CommandResult result = run_command(command, source, "TMPDIR=" + output.folder(), stop);
    if (!result.succeeded || !is_file(output.path())) {
      if (user) throw source_error(result.output);
      throw std::runtime_error(
          fmt::format("{} could not compile a kernel:\n{}", path(), result.output));
    }
    return {.code = File::open(output.path()).read(), .log = std::move(result.output)};
  }

  const std::string& path() const { return path_.get(find_compiler); }

  std::string version() const {
    const std::string text = run_command({path(), "--version"}).output;
    return text.substr(0, text.find('\n'));
  }

  std::string flags_;
  Lazy<std::string> path_;
  Lazy<std::string> identity_;
};

}  // namespace

std::shared_ptr<const Compiler> host_compiler() { return host_compiler(host_instruction_set()); }

std::shared_ptr<const Compiler> host_compiler(const InstructionSet& instructions) {
  return std::make_shared<HostCompiler>(instructions);
}

}  // namespace ks
