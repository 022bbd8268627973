#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <stdexcept>

#include "runtime/compile/compiler.h"
#include "runtime/compile/find_nvrtc.h"
#include "runtime/compile/nvrtc.h"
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

  std::string description() const override {
    return fmt::format("NVRTC {} ({})", nvrtc().version(), path());
  }

 private:
  Binary compile_whole(std::string_view source, const std::stop_token& stop) const override {
    std::vector<std::string> options(kOptions.begin(), kOptions.end());
    options.push_back(
        fmt::format("--gpu-architecture=sm_{}{}", architecture(), suffix_for(source)));
    return nvrtc().compile(source, std::move(options), stop);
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
