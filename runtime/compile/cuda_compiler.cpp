#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>
#include <stdexcept>

#include "runtime/compile/compiler.h"
#include "runtime/compile/find_nvrtc.h"
#include "runtime/compile/nvrtc.h"
#include "runtime/compile/user_source.h"
#include "runtime/support/fork.h"
#include "runtime/support/lazy.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

// ptxas's report, in the log, is where resources_of() looks.
// NVRTC takes a generic lambda for host code, unless device code is the default.
constexpr std::array kOptions = {"--std=c++17", "--fmad=false", "--ptxas-options=-v",
                                 "--device-as-default-execution-space"};

// Instructions such as wgmma exist only in code that no later GPU can run.
std::string_view suffix_for(std::string_view source) {
  return source.find("#define KS_EXACT_ARCHITECTURE") != std::string_view::npos ? "a" : "";
}

bool sets_architecture(std::string_view option) {
  return option.starts_with("-arch=") || option.starts_with("--gpu-architecture=");
}

// The device decides the architecture. All that a user's option can add is its suffix.
std::string_view suffix_for(const UserCode& code, int sm) {
  const auto asks_for_it = [&](std::string_view option) {
    return sets_architecture(option) && option.ends_with(fmt::format("_{}a", sm));
  };
  return std::ranges::any_of(code.options, asks_for_it) ? "a" : "";
}

// A user's source gets nvcc's arithmetic, and line information for the simulator's messages.
std::vector<std::string> options_for(const UserCode& code) {
  std::vector<std::string> options = {"--ptxas-options=-v", "--device-as-default-execution-space",
                                      "--generate-line-info"};
  const auto sets_standard = [](const std::string& option) {
    return option.starts_with("-std") || option.starts_with("--std");
  };
  if (std::ranges::none_of(code.options, sets_standard)) options.emplace_back("--std=c++17");
  options.insert(options.end(), code.options.begin(), code.options.end());
  std::erase_if(options, sets_architecture);
  return options;
}

// What to do about a header that the log says is missing.
std::string_view advice_on(std::string_view log, const std::vector<std::string>& folders) {
  constexpr std::string_view kMissing = "open source file \"";
  const std::size_t found = log.find(kMissing);
  if (found == std::string_view::npos) return "";
  log.remove_prefix(found + kMissing.size());
  const bool is_standard = log.find('"') < log.find_first_of("./");
  if (is_standard)
    return "\nNVRTC compiles no host code, so put that under `#ifndef __CUDACC_RTC__`";
  const auto has_cub = [](const std::string& folder) { return is_file(folder + "/cub/cub.cuh"); };
  if (std::ranges::any_of(folders, has_cub)) return "";
  return "\nFor CUDA's own headers, `pip install nvidia-cuda-runtime nvidia-cuda-crt "
         "nvidia-cuda-cccl` beside NVRTC, or set KERNSMITH_CUDA_INCLUDE to their folder";
}

class CudaCompiler final : public Compiler {
 public:
  CudaCompiler(int sm, int newest_major, bool exact)
      : sm_(sm), newest_major_(newest_major), exact_(exact) {}

  std::string identity() const override {
    return identity_.get([&] {
      std::string text = fmt::format("nvrtc {} sm_{}", fingerprint(path()), sm_);
      for (const char* option : kOptions) text += fmt::format(" {}", option);
      return text;
    });
  }

  std::string identity_for(const UserCode& code) const override {
    return fmt::format("{} {}", fmt::join(options_for(code), " "),
                       digest_of_system_headers(code, find_cuda_headers(path())));
  }

  std::string description() const override {
    return fmt::format("NVRTC {} ({})", nvrtc().version(), path());
  }

 private:
  Binary compile_whole(std::string_view source, const UserUnit* user,
                       const std::stop_token& stop) const override {
    std::vector<std::string> options(kOptions.begin(), kOptions.end());
    if (user) options = options_for(*user->code);
    const int sm = architecture();
    options.push_back(fmt::format("--gpu-architecture=sm_{}{}", sm,
                                  user ? suffix_for(*user->code, sm) : suffix_for(source)));
    if (!user) return nvrtc().compile(source, std::move(options), nullptr, stop);

    const std::vector<std::string> folders = find_cuda_headers(path());
    for (const std::string& folder : folders) options.push_back("--include-path=" + folder);
    try {
      return nvrtc().compile(source, std::move(options), user, stop);
    } catch (const SourceError& error) {
      throw SourceError(fmt::format("{}{}", error.what(), advice_on(error.what(), folders)));
    }
  }

  const std::string& path() const {
    return path_.get([&] { return find_nvrtc(newest_major_); });
  }

  const Nvrtc& nvrtc() const {
    return nvrtc_.get([&] {
      static ForkSafeMutex loading;  // No thread or child meets a library that is half started.
      const std::lock_guard lock(loading);
      return Nvrtc(path());
    });
  }

  int architecture() const {
    const std::vector<int>& known = nvrtc().architectures();
    const auto newer = std::ranges::upper_bound(known, sm_);
    if (newer != known.begin() && (!exact_ || newer[-1] == sm_)) return newer[-1];

    std::string message =
        fmt::format("NVRTC {} cannot compile for sm_{}. It knows", nvrtc().version(), sm_);
    for (const int sm : known) message += fmt::format(" sm_{}", sm);
    if (exact_) throw std::invalid_argument(message);
    throw std::runtime_error(message + ". Install an older one, and set KERNSMITH_NVRTC to it");
  }

  int sm_;
  int newest_major_;
  bool exact_;
  Lazy<std::string> path_;
  Lazy<std::string> identity_;
  Lazy<Nvrtc> nvrtc_;
};

}  // namespace

std::shared_ptr<const Compiler> cuda_compiler(int sm) {
  return std::make_shared<CudaCompiler>(sm, INT_MAX, true);
}

std::shared_ptr<const Compiler> cuda_compiler_for_driver(int sm, int driver_version) {
  // CUDA 13 dropped everything before sm_75.
  const int newest_major = std::min(driver_version / 1000, sm < 75 ? 12 : INT_MAX);
  return std::make_shared<CudaCompiler>(sm, newest_major, false);
}

}  // namespace ks
