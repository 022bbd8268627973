#pragma once

#include <string>
#include <vector>

#include "client/cuda_api.h"
#include "kernsmith_sim.h"

namespace ks::sim {

// Throws std::runtime_error with the simulator's message, unless the status is success.
void check(int status);

// The source may write KERNEL for `extern "C" __global__ void k`.
std::string compile_to_ptx(const std::string& cuda, int sm = 80);

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 32;
  unsigned shared_bytes = 0;
  CuHandle stream = nullptr;
};

// Makes a device's primary context current, and in the end frees everything made in it and
// restores the simulator's default checks.
class Client {
 public:
  explicit Client(int sm = 80);
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  CuHandle context() const { return context_; }

  // A kernel of some PTX, or the one named "k" of some CUDA C++.
  CuHandle load(const std::string& ptx, const char* name = "k");
  CuHandle compile(const std::string& cuda) { return load(compile_to_ptx(cuda, sm_)); }
  CuHandle last_module() const { return module_; }

  template <typename... Arguments>
  int launch(CuHandle kernel, Shape shape, Arguments... arguments) {
    void* pointers[] = {&arguments..., nullptr};
    return cuLaunchKernel(kernel, shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes,
                          shape.stream, pointers, nullptr);
  }

  CuPointer allocate(size_t bytes);

  template <typename T>
  CuPointer upload(const std::vector<T>& values) {
    const CuPointer address = allocate(values.size() * sizeof(T));
    check(cuMemcpyHtoD_v2(address, values.data(), values.size() * sizeof(T)));
    return address;
  }

  template <typename T>
  std::vector<T> download(CuPointer address, size_t count) {
    std::vector<T> values(count);
    check(cuMemcpyDtoH_v2(values.data(), address, count * sizeof(T)));
    return values;
  }

  KernsmithSimCounters counters() const;

 private:
  int sm_;
  int device_;
  CuHandle context_ = nullptr;
  CuHandle module_ = nullptr;
};

}  // namespace ks::sim
