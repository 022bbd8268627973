#include "runtime/compile/find_nvrtc.h"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "runtime/support/shared_library.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

std::vector<std::string> library_names(int newest_major) {
  std::vector<std::string> names;
  for (const int major : {13, 12}) {
    if (major <= newest_major) names.push_back(fmt::format("libnvrtc.so.{}", major));
  }
  return names;
}

// The site-packages folders that we may be installed in, then those of the active environment.
std::vector<std::string> python_package_folders() {
  const std::string ours = library_folder();
  std::vector<std::string> folders = {ours + "/..", ours + "/../.."};
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::string prefix = environment(variable);
    if (prefix.empty()) continue;
    glob_t matches{};
    glob((prefix + "/lib/python3*/site-packages").c_str(), 0, nullptr, &matches);
    folders.insert(folders.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    globfree(&matches);
  }
  return folders;
}

std::vector<std::string> likely_folders() {
  std::vector<std::string> folders;
  const auto add = [&](const std::string& prefix, const char* rest) {
    if (!prefix.empty()) folders.push_back(prefix + rest);
  };
  add(KERNSMITH_NVRTC_DIR, "");
  for (const std::string& packages : python_package_folders()) {
    add(packages, "/nvidia/cu13/lib");
    add(packages, "/nvidia/cuda_nvrtc/lib");
  }
  for (const std::string& folder : search_path("LD_LIBRARY_PATH")) add(folder, "");
  add(environment("CONDA_PREFIX"), "/lib");
  add(environment("CUDA_HOME"), "/lib64");
  add(environment("CUDA_PATH"), "/lib64");
  add("/usr/local/cuda", "/lib64");
  add("/usr/lib", "/x86_64-linux-gnu");
  add("/usr/lib", "/aarch64-linux-gnu");
  return folders;
}

std::string find_in(const std::vector<std::string>& folders,
                    const std::vector<std::string>& names) {
  for (const std::string& folder : folders) {
    for (const std::string& name : names) {
      if (const std::string path = folder + "/" + name; is_file(path)) return real_path(path);
    }
  }
  return "";
}

std::string find_loaded(const std::vector<std::string>& names, bool load) {
  for (const std::string& name : names) {
    try {
      if (load) SharedLibrary::open(name);
    } catch (const std::runtime_error&) {
      continue;
    }
    if (const std::string path = SharedLibrary::path_if_loaded(name); !path.empty()) {
      return real_path(path);
    }
  }
  return "";
}

}  // namespace

std::string find_nvrtc(int newest_major) {
  const std::vector<std::string> names = library_names(newest_major);
  const std::string chosen = environment("KERNSMITH_NVRTC");
  std::string path;
  if (chosen.empty()) {
    path = find_loaded(names, false);
    if (path.empty()) path = find_in(likely_folders(), names);
    if (path.empty()) path = find_loaded(names, true);
  } else {
    path = is_file(chosen) ? real_path(chosen) : find_in({chosen}, names);
  }
  if (!path.empty()) return path;

  throw std::runtime_error(fmt::format(
      "NVRTC, the CUDA compiler, was not found{}. Install it with `pip install {}` or with the "
      "CUDA toolkit, and set KERNSMITH_NVRTC to its folder if that is an unusual one",
      chosen.empty() ? "" : " at KERNSMITH_NVRTC=" + chosen,
      newest_major < 13 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc"));
}

std::vector<std::string> find_cuda_headers(const std::string& nvrtc) {
  std::vector<std::string> candidates = search_path("KERNSMITH_CUDA_INCLUDE");
  if (candidates.empty()) {
    // A toolkit or CUDA 13's wheels, then CUDA 12's wheels, then Debian's packages.
    for (const char* relative :
         {"/../include", "/../../cuda_runtime/include", "/../../cuda_nvcc/include",
          "/../../cuda_cccl/include", "/../../include"}) {
      candidates.push_back(parent_of(nvrtc) + relative);
    }
    for (const std::string& home : {environment("CUDA_HOME"), std::string("/usr/local/cuda")})
      candidates.push_back(home + "/include");
  }
  std::vector<std::string> folders;
  for (const auto& [subfolder, landmark] : {std::pair{"", "/cuda_fp16.h"},
                                            {"", "/crt/host_defines.h"},
                                            {"/cccl", "/cuda/std/version"},
                                            {"", "/cuda/std/version"}}) {
    const auto has_landmark = [&landmark = landmark](const std::string& folder) {
      return is_file(folder + landmark);
    };
    for (const std::string& candidate : candidates) {
      if (std::ranges::any_of(folders, has_landmark)) break;
      if (has_landmark(candidate + subfolder)) folders.push_back(real_path(candidate + subfolder));
    }
  }
  return folders;
}

}  // namespace ks
