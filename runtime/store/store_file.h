#pragma once

// A store's file, as the file system sees it. Failures throw std::runtime_error.

#include <cstdint>
#include <string>

namespace ks {

// kernsmith/kernels.db in the user's cache folder. Empty if there is no home.
std::string cache_path();

struct FileStatus {
  std::uint64_t inode = 0;
  bool is_private = false;  // Only we and root can write it.
};
FileStatus find_file(const std::string& path);
FileStatus find_or_make_file(const std::string& path);

// Renames the file, unless another has taken its place. Returns its new path, or nothing.
std::string set_aside(const std::string& path, std::uint64_t inode);

}  // namespace ks
