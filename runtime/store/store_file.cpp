#include "runtime/store/store_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <optional>

#include "runtime/support/system.h"

namespace ks {
namespace {

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileStatus{.inode = status.st_ino,
                    .is_private = (status.st_uid == geteuid() || status.st_uid == 0) &&
                                  (status.st_mode & (S_IWGRP | S_IWOTH)) == 0};
}

void make_folders(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return;
  if (const std::string parent = parent_of(path); parent != path) make_folders(parent);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw_errno("cannot make " + path);
}

// SQLite would make the file readable by all. An existing one is never opened here, since closing
// any descriptor of a file drops the process's locks on it.
bool make_private_file(const std::string& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  return descriptor < 0 ? errno == EEXIST : close(descriptor) == 0;
}

}  // namespace

std::string cache_path() {
  std::string cache = environment("XDG_CACHE_HOME");
  if (!cache.starts_with('/')) {
    const std::string home = environment("HOME");
    if (home.empty()) return "";
    cache = home + "/.cache";
  }
  return cache + "/kernsmith/kernels.db";
}

FileStatus find_file(const std::string& path) {
  const std::optional<FileStatus> status = status_of(path);
  if (!status) throw_errno("cannot open it");
  return *status;
}

FileStatus find_or_make_file(const std::string& path) {
  if (const std::optional<FileStatus> status = status_of(path)) return *status;
  make_folders(parent_of(path));
  if (!make_private_file(path)) throw_errno("cannot make the file");
  return find_file(path);
}

// Of all the processes that find one file damaged, only one may move it, or the second would move
// the new file. They all choose the same name, so that all but the first find it taken.
std::string set_aside(const std::string& path, std::uint64_t inode) {
  const std::string from = real_path(path);
  std::string to = fmt::format("{}.damaged-{}", from, inode);
  if (status_of(from).value_or(FileStatus()).inode != inode) return "";
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) != 0) {
    // NFS lacks that flag.
    if (errno != EINVAL || link(from.c_str(), to.c_str()) != 0) return "";
    unlink(from.c_str());
  }
  make_private_file(from);  // In case `path` is a link to it.
  return to;
}

}  // namespace ks
