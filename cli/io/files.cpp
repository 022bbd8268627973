#include "cli/io/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace ks::cli {
namespace {

constexpr const char* kOwnFiles = "/proc/self/fd";

// With its last slash, or empty.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Unlike realpath, this also finds a file that is yet to be made.
std::string follow_links(std::string path) {
  constexpr int kMostLinks = 40;
  std::array<char, PATH_MAX> link{};
  for (int k = 0; k < kMostLinks; ++k) {
    const ssize_t length = readlink(path.c_str(), link.data(), link.size());
    if (length <= 0) break;
    path = (link[0] == '/' ? "" : folder_of(path)) + std::string(link.data(), length);
  }
  return path;
}

}  // namespace

std::ifstream open_input(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (stream) stream.peek();  // A folder opens, and fails only here.
  if (stream.fail()) {
    throw std::invalid_argument(fmt::format("cannot read it: {}", std::strerror(errno)));
  }
  return stream;
}

std::string read_file(const std::string& path, std::size_t max_bytes) {
  std::ifstream stream = open_input(path);
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (stream.read(chunk.data(), chunk.size()).gcount() > 0) {
    text.append(chunk.data(), stream.gcount());
    if (text.size() > max_bytes) {
      throw std::invalid_argument(fmt::format("larger than the limit of {} MiB", max_bytes >> 20));
    }
  }
  return text;
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (exists ? !S_ISREG(existing.st_mode) : path_.empty()) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail();
    return;
  }
  // Renaming would replace even a file that its owner has protected.
  if (exists ? access(path_.c_str(), W_OK) != 0 : errno != ENOENT) fail();
  target_ = follow_links(path_);
  const mode_t mode = exists ? existing.st_mode & 0777 : 0666;

  // A file with no name goes away even if the process is killed. Not every file system has them.
  if (access(kOwnFiles, F_OK) == 0) {
    descriptor_ = open((folder_of(target_) + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) {
    name_temporary([&](const char* name) {
      return descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    });
  }
  if (exists) fchmod(descriptor_, mode);  // The umask may have narrowed it.
}

template <typename Create>
void OutputFile::name_temporary(Create create) {
  for (int attempt = 0; temporary_.empty(); ++attempt) {
    std::string name = fmt::format("{}.kernsmith-{}-{}", folder_of(target_), getpid(), attempt);
    if (create(name.c_str()) >= 0) {
      temporary_ = std::move(name);
    } else if (errno != EEXIST) {
      fail();
    }
  }
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void OutputFile::commit() {
  if (target_.empty()) return;
  if (fsync(descriptor_) != 0) fail();
  const std::string unnamed = fmt::format("{}/{}", kOwnFiles, descriptor_);
  name_temporary([&](const char* name) {
    return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
  });
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_.clear();
}

void OutputFile::fail() const {
  throw std::runtime_error(fmt::format("{}: cannot write it: {}", path_, std::strerror(errno)));
}

}  // namespace ks::cli
