// Entry points that find other entry points, and the names of errors.
#include <dlfcn.h>

#include "sim/driver/driver.h"

namespace ks::sim {
namespace {

struct ErrorText {
  Status status;
  const char* name;
  const char* description;
};

constexpr ErrorText kErrors[] = {
    {Status::Success, "CUDA_SUCCESS", "no error"},
    {Status::InvalidValue, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {Status::OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {Status::NotInitialized, "CUDA_ERROR_NOT_INITIALIZED", "the driver is not initialised"},
    {Status::NoDevice, "CUDA_ERROR_NO_DEVICE", "no usable device"},
    {Status::InvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {Status::InvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "invalid context"},
    {Status::NoBinaryForGpu, "CUDA_ERROR_NO_BINARY_FOR_GPU", "the image is not for this device"},
    {Status::InvalidPtx, "CUDA_ERROR_INVALID_PTX", "the PTX is invalid or unsupported"},
    {Status::FileNotFound, "CUDA_ERROR_FILE_NOT_FOUND", "file not found"},
    {Status::InvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {Status::IllegalState, "CUDA_ERROR_ILLEGAL_STATE", "not possible in the present state"},
    {Status::NotFound, "CUDA_ERROR_NOT_FOUND", "symbol not found"},
    {Status::NotReady, "CUDA_ERROR_NOT_READY", "the work has not finished"},
    {Status::IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal memory access"},
    {Status::LaunchOutOfResources, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "the launch is too large"},
    {Status::LaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT", "a kernel ran for too long"},
    {Status::ContextIsDestroyed, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context is destroyed"},
    {Status::Assert, "CUDA_ERROR_ASSERT", "an assertion failed in a kernel"},
    {Status::HostMemoryAlreadyRegistered, "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED",
     "the memory is already registered"},
    {Status::HostMemoryNotRegistered, "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED",
     "the memory is not registered"},
    {Status::IllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "illegal instruction"},
    {Status::MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
    {Status::InvalidAddressSpace, "CUDA_ERROR_INVALID_ADDRESS_SPACE", "wrong state space"},
    {Status::LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED", "a kernel failed"},
    {Status::NotSupported, "CUDA_ERROR_NOT_SUPPORTED", "not supported"},
    {Status::CaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
     "not permitted during capture"},
    {Status::CaptureInvalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
     "an earlier error invalidated the capture"},
    {Status::CaptureMerge, "CUDA_ERROR_STREAM_CAPTURE_MERGE", "two captures would merge"},
    {Status::CaptureUnmatched, "CUDA_ERROR_STREAM_CAPTURE_UNMATCHED",
     "the capture began on another stream"},
    {Status::CaptureUnjoined, "CUDA_ERROR_STREAM_CAPTURE_UNJOINED",
     "the capture has unjoined work"},
    {Status::CaptureIsolation, "CUDA_ERROR_STREAM_CAPTURE_ISOLATION",
     "a dependency would leave the capture"},
    {Status::CaptureImplicit, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT",
     "the legacy stream would depend on a capture"},
    {Status::CapturedEvent, "CUDA_ERROR_CAPTURED_EVENT", "the event belongs to a capture"},
    {Status::CaptureWrongThread, "CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD",
     "the capture began on another thread"},
    {Status::Unknown, "CUDA_ERROR_UNKNOWN", "unknown error"},
};

Status look_up_error(Status status, const char** text, const char* ErrorText::* field) {
  if (text == nullptr) return Status::InvalidValue;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.status == status) *text = error.*field;
  }
  return *text != nullptr ? Status::Success : Status::InvalidValue;
}

// The functions whose ABI changed lately. Any other is its _v2 if there is one, else itself.
std::string revised_symbol(const std::string& name, int version) {
  const auto since = [&](int first, const char* suffix) {
    return version >= first ? name + suffix : name;
  };
  if (name == "cuCtxSynchronize" || name == "cuCtxGetDevice") return since(13000, "_v2");
  if (name == "cuEventElapsedTime") return since(12080, "_v2");
  if (name == "cuGraphAddDependencies") return since(12030, "_v2");
  if (name == "cuGetProcAddress") return since(12000, "_v2");
  if (name == "cuGraphInstantiate") return since(12000, "WithFlags");
  if (name == "cuCtxCreate" && version >= 11040) return since(12050, "_v4");
  return "";
}

void* find_entry_point(const std::string& name, int version) {
  static void* const self = [] {
    Dl_info library{};
    dladdr(kErrors, &library);
    return dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }();
  const bool is_base_name = name.size() > 2 && name.starts_with("cu") && name[2] >= 'A' &&
                            name[2] <= 'Z' && name.find('_') == std::string::npos;
  if (!is_base_name) return nullptr;
  if (const std::string symbol = revised_symbol(name, version); !symbol.empty())
    return dlsym(self, symbol.c_str());
  void* const second = dlsym(self, (name + "_v2").c_str());
  return second != nullptr ? second : dlsym(self, name.c_str());
}

}  // namespace

KS_DRIVER_API cuGetErrorName(Status status, const char** name) {
  return look_up_error(status, name, &ErrorText::name);
}

KS_DRIVER_API cuGetErrorString(Status status, const char** description) {
  return look_up_error(status, description, &ErrorText::description);
}

KS_DRIVER_API cuGetProcAddress_v2(const char* name, void** function, int version,
                                  uint64_t /*flags*/, int* outcome) {
  enum { Found, NotFound };
  return api_without_driver([&] {
    require(version <= kDriverVersion, Status::InvalidValue,
            {"version ", version, " is newer than the driver"});
    out(function) = find_entry_point(&out(name), version);
    if (outcome != nullptr) *outcome = *function != nullptr ? Found : NotFound;
  });
}

KS_DRIVER_API cuGetProcAddress(const char* name, void** function, int version, uint64_t flags) {
  const Status status = cuGetProcAddress_v2(name, function, version, flags, nullptr);
  return status == Status::Success && *function == nullptr ? Status::NotFound : status;
}

// NVIDIA's libraries ask a loaded driver for its private tables, and cope with a refusal.
KS_DRIVER_API cuGetExportTable(const void** table, const void* /*id*/) {
  if (table != nullptr) *table = nullptr;
  return Status::NotSupported;
}

}  // namespace ks::sim
