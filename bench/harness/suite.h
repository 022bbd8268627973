#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ks::bench {

struct Subject {
  std::string name;  // "softmax/bfloat16". The part before any slash names the job.
  std::string descriptor;
  std::optional<double> goal;  // On the CPU, the most that its time may be over the copy's.
  // On a GPU, the least share that it should reach of a copy's bandwidth, and of the speed of
  // cuBLAS and of eager PyTorch.
  std::optional<double> share_of_copy = 0.85;
  std::optional<double> share_of_cublas;
  std::optional<double> share_of_pytorch;
};

inline constexpr int kFullRows = 4096;

// The memory-bound kernels, each on `rows` rows of 4,096 values.
std::vector<Subject> suite(int rows = kFullRows);

// Low-bit layers, gemm and attention, whose sizes shrink with `rows`.
std::vector<Subject> product_suite(int rows = kFullRows);

}  // namespace ks::bench
