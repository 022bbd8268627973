#pragma once

// Users' kernels enter here, and only here: by a path that the calling program gives.

#include <map>
#include <span>
#include <string>
#include <vector>

namespace ks {

// A kernel file and all that it names, as they were at one moment. Nothing is read again.
struct KernelSnapshot {
  std::string path;  // For messages.
  std::string text;
  std::map<std::string, std::string>
      files;           // By their normal_path() from the kernel file's folder.
  std::string callee;  // If set, it does the work of the calls of this name, and not of the whole.
};

// Throws std::invalid_argument, which names the kernel file.
std::vector<KernelSnapshot> take_snapshots(std::span<const std::string> paths);

}  // namespace ks
