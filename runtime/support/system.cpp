#include "runtime/support/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <system_error>

#include "runtime/support/digest.h"

namespace ks {
namespace {

struct stat status_of(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw_errno("cannot inspect a file");
  return status;
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::vector<std::string> split_paths(std::string_view text) {
  std::vector<std::string> paths;
  std::istringstream list{std::string(text)};
  for (std::string path; std::getline(list, path, ':');) {
    if (!path.empty()) paths.push_back(path);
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
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

std::string parent_of(std::string_view path) {
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored);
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

}  // namespace ks
