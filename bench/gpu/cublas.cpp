// cuBLAS takes a row-major [m, n] for a column-major n by m, and so sees every matrix transposed.

#include "bench/gpu/cublas.h"

#include <fmt/core.h>

#include <stdexcept>
#include <vector>

#include "runtime/device/cuda_context.h"
#include "runtime/support/shared_library.h"
#include "runtime/support/system.h"

namespace ks::bench {
namespace {

constexpr int kAsItIs = 0;
constexpr int kTransposed = 1;
constexpr int kSumsInFloat32 = 68;  // CUBLAS_COMPUTE_32F
constexpr int kNoNarrowSums = 16;   // CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
constexpr int kAnyAlgorithm = -1;
constexpr float kZero = 0;
constexpr float kOne = 1;

// As a cudaDataType.
int type_code(DType dtype) {
  return dtype == DType::Float16 ? 2 : dtype == DType::BFloat16 ? 14 : 0;
}

SharedLibrary find_cublas(const std::string& place) {
  if (is_file(place)) return SharedLibrary::open(place);
  std::vector<std::string> folders = {"", "/usr/local/cuda/lib64/"};
  if (!place.empty()) folders.insert(folders.begin(), place + "/");
  std::string problem;
  for (const std::string& folder : folders) {
    for (const char* name : {"libcublas.so.13", "libcublas.so.12"}) {
      try {
        return SharedLibrary::open(folder + name);
      } catch (const std::runtime_error& error) {
        problem = error.what();
      }
    }
  }
  throw std::runtime_error("cuBLAS was not found: " + problem);
}

CudaContext context_of(const DeviceInfo& device) {
  if (!device.target.is_cuda()) throw std::runtime_error("cuBLAS needs a GPU");
  if (!device.estimated) return {CudaDriver::real(), std::stoi(device.name.substr(5))};
  int ordinal = 0;
  while (CudaDriver::simulator().sm(ordinal) != device.target.sm) ++ordinal;
  return {CudaDriver::simulator(), ordinal};
}

}  // namespace

// Its handle lasts as long as the process, as the context does.
class Cublas::Session {
 public:
  Session(const DeviceInfo& device, const std::string& place)
      : context_(context_of(device)), library_(find_cublas(place)) {
    invoke("cublasCreate_v2", &handle_);
    call("cublasSetMathMode", kNoNarrowSums);
  }

  // The arguments must have exactly the parameters' types.
  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    invoke(name, handle_, arguments...);
  }

 private:
  template <typename... Arguments>
  void invoke(const char* name, Arguments... arguments) const {
    cu::Function<Arguments...> function{name};
    library_.bind(function.address, name);
    if (const int status = context_.try_call(function, arguments...); status != 0)
      throw std::runtime_error(fmt::format("{} failed with status {}", name, status));
  }

  CudaContext context_;
  SharedLibrary library_;
  void* handle_ = nullptr;
};

Cublas::Cublas(const DeviceInfo& device, const std::string& place)
    : session_(std::make_shared<const Session>(device, place)) {}

Rival Cublas::rival_for(std::string_view subject) const {
  return [session = session_, name = std::string(subject)](
             Device& device, const Call& call) -> std::function<void()> {
    const TensorView& x = call.inputs[0];
    void* const y = call.outputs[0].data;
    const auto rows = static_cast<int>(x.shape.front());
    const auto columns = static_cast<int>(x.shape.back());
    if (name == "transpose/float32") {
      return [=] {
        session->call("cublasSgeam", kTransposed, kAsItIs, rows, columns, &kOne, x.data, columns,
                      &kZero, y, rows, y, rows);
      };
    }
    if (name.starts_with("gemm/")) {
      void* const weight = call.inputs[1].data;
      const auto outputs = static_cast<int>(call.inputs[1].shape.front());
      const int type = type_code(x.dtype);
      return [=] {
        session->call("cublasGemmEx", kTransposed, kAsItIs, outputs, rows, columns, &kOne, weight,
                      type, columns, x.data, type, columns, &kZero, y, type, outputs,
                      kSumsInFloat32, kAnyAlgorithm);
      };
    }
    if (name == "column_sum/float32") {
      const Memory ones = device.allocate(rows * sizeof(float));
      device.upload(ones.get(), std::vector(rows, kOne).data(), rows * sizeof(float));
      return [=] {
        session->call("cublasSgemv_v2", kAsItIs, columns, rows, &kOne, x.data, columns, ones.get(),
                      1, &kZero, y, 1);
      };
    }
    return nullptr;
  };
}

}  // namespace ks::bench
