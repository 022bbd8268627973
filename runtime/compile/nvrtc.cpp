#include "runtime/compile/nvrtc.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <type_traits>

#include "runtime/compile/user_source.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

constexpr int kInvalidOption = 5;
constexpr int kCompilationFailed = 6;

// Without these, a compile changes the process's stack limit, and starts the CUDA driver, which
// endangers later forks. Older versions reject them, the last first.
constexpr std::array kCourtesies = {"--modify-stack-limit=false", "--no-cache"};

std::string without_terminator(std::string text) {
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

// NVRTC takes a user's file for one in the current folder, where it need not be.
void drop_current_folder(std::string& ptx) {
  const std::string start = '"' + real_path(".") + '/';
  for (std::size_t at = 0; (at = ptx.find(start, at)) != std::string::npos;)
    ptx.erase(++at, start.size() - 1);
}

}  // namespace

Nvrtc::Nvrtc(const std::string& path) : library_(SharedLibrary::open(path)) {
  library_.bind(error_text_, "nvrtcGetErrorString");
  library_.bind(create_, "nvrtcCreateProgram");
  library_.bind(compile_, "nvrtcCompileProgram");
  library_.bind(destroy_, "nvrtcDestroyProgram");
  library_.bind(add_name_, "nvrtcAddNameExpression");
  library_.bind(lowered_name_, "nvrtcGetLoweredName");
  library_.bind(log_.size, "nvrtcGetProgramLogSize");
  library_.bind(log_.get, "nvrtcGetProgramLog");
  library_.bind(ptx_.size, "nvrtcGetPTXSize");
  library_.bind(ptx_.get, "nvrtcGetPTX");
  library_.bind(cubin_.size, "nvrtcGetCUBINSize");
  library_.bind(cubin_.get, "nvrtcGetCUBIN");
  set_flow_callback_ =
      library_.find<std::remove_pointer_t<decltype(set_flow_callback_)>>("nvrtcSetFlowCallback");

  Result (*get_version)(int*, int*) = nullptr;
  library_.bind(get_version, "nvrtcVersion");
  int major = 0;
  int minor = 0;
  check(get_version(&major, &minor));
  version_ = fmt::format("{}.{}", major, minor);

  // NVRTC opens this by name, and some wheels give it no way to look beside itself.
  const std::string builtins = fmt::format("{}/libnvrtc-builtins.so.{}", parent_of(path), version_);
  if (is_file(builtins)) SharedLibrary::open(builtins);

  Result (*count_architectures)(int*) = nullptr;
  Result (*get_architectures)(int*) = nullptr;
  library_.bind(count_architectures, "nvrtcGetNumSupportedArchs");
  library_.bind(get_architectures, "nvrtcGetSupportedArchs");
  int count = 0;
  check(count_architectures(&count));
  architectures_.resize(count);
  check(get_architectures(architectures_.data()));
  std::ranges::sort(architectures_);
}

Binary Nvrtc::compile(std::string_view source, std::vector<std::string> options,
                      const UserUnit* user, const std::stop_token& stop) const {
  const std::string text(source);
  const std::size_t required = options.size();
  options.insert(options.end(), kCourtesies.begin(), kCourtesies.end());
  Binary binary;
  Result result = try_compile(text, options, user, stop, binary);
  while (result == kInvalidOption && options.size() > required) {
    options.pop_back();
    result = try_compile(text, options, user, stop, binary);
  }
  if (user && (result == kInvalidOption || result == kCompilationFailed))
    throw source_error(binary.log);
  if (result != 0) {
    throw std::runtime_error(
        fmt::format("NVRTC could not compile a kernel ({}):\n{}", error_text_(result), binary.log));
  }
  return binary;
}

Nvrtc::Result Nvrtc::try_compile(const std::string& source, const std::vector<std::string>& options,
                                 const UserUnit* user, std::stop_token stop, Binary& binary) const {
  std::vector<const char*> names, texts;
  for (std::size_t k = 0; user && k < user->code->headers.size(); ++k) {
    names.push_back(user->code->headers[k].name.c_str());
    texts.push_back(user->code->headers[k].text.c_str());
  }
  Handle program = nullptr;
  check(create_(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()), texts.data(),
                names.data()));
  const std::unique_ptr<Handle, Result (*)(Handle*)> owner(&program, destroy_);
  const auto must_stop = [](void* token, void* /*reserved*/) {
    return static_cast<std::stop_token*>(token)->stop_requested() ? 1 : 0;
  };
  if (set_flow_callback_) check(set_flow_callback_(program, must_stop, &stop));
  if (user) check(add_name_(program, user->entry.c_str()));

  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  const Result result = compile_(program, static_cast<int>(words.size()), words.data());
  binary.log = without_terminator(fetch(log_, program));
  if (result == 0) {
    binary.ptx = without_terminator(fetch(ptx_, program));
    binary.code = fetch(cubin_, program);
  }
  if (result == 0 && user) {
    const char* name = nullptr;
    check(lowered_name_(program, user->entry.c_str(), &name));
    drop_current_folder(binary.ptx);
    set_entry_point(binary, name);
  }
  return result;
}

std::string Nvrtc::fetch(const Product& product, Handle program) const {
  std::size_t size = 0;
  check(product.size(program, &size));
  std::string bytes(size, '\0');
  check(product.get(program, bytes.data()));
  return bytes;
}

void Nvrtc::check(Result result) const {
  if (result != 0) throw std::runtime_error(fmt::format("NVRTC failed: {}", error_text_(result)));
}

}  // namespace ks
