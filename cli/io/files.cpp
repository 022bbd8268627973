#include "cli/io/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace ks::cli {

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
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Renaming would replace even a file that its owner has protected.
    if (exists && access(path_.c_str(), W_OK) != 0) fail();
    std::array<char, PATH_MAX> resolved{};
    target_ = realpath(path_.c_str(), resolved.data()) ? resolved.data() : path_;
    const std::string folder = target_.substr(0, target_.rfind('/') + 1);
    for (int attempt = 0; attempt == 0 || (descriptor_ < 0 && errno == EEXIST); ++attempt) {
      temporary_ = fmt::format("{}.kernsmith-{}-{}", folder, getpid(), attempt);
      descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         exists ? existing.st_mode & 0777 : 0666);
    }
  }
  if (descriptor_ < 0) fail();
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
  if (temporary_.empty()) return;
  if (fsync(descriptor_) != 0 || rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_.clear();
}

void OutputFile::fail() const {
  throw std::runtime_error(fmt::format("{}: cannot write it: {}", path_, std::strerror(errno)));
}

}  // namespace ks::cli
