#include "bench/harness/suite.h"

#include <fmt/core.h>

#include <algorithm>

#include "bench/harness/harness.h"

namespace ks::bench {
namespace {

constexpr std::int64_t kColumns = 4096;
constexpr std::int64_t kGroup = 128;

std::string unpack_descriptor(int rows, int bits) {
  std::string text = replaced(descriptor("unpack3"), "unpack3", fmt::format("unpack{}", bits));
  text = replaced(text, "[6291456]", fmt::format("[{}]", rows * kColumns / 8 * bits));
  text = replaced(text, "[4096, 4096, 3]", fmt::format("[{}, 4096, {}]", rows, bits));
  return replaced(text, R"("start": 2,)", fmt::format(R"("start": {},)", bits - 1));
}

}  // namespace

std::vector<Subject> suite(int rows) {
  const std::string groups = std::to_string(rows * kColumns / kGroup);
  std::vector<Subject> all = {
      {"dequant4", replaced(descriptor("dequant4"), "131072", groups), 1.5}};
  for (int bits = 1; bits <= 8; ++bits)
    all.push_back({fmt::format("unpack/{}", bits), unpack_descriptor(rows, bits), 2});
  for (const char* name : {"bias_gelu", "swiglu", "softmax", "layer_norm", "residual_rms_norm",
                           "column_sum", "transpose"}) {
    const std::string text =
        replaced(descriptor(name), "[4096, 4096]", fmt::format("[{}, 4096]", rows));
    for (const char* dtype : {"float32", "bfloat16"})
      all.push_back({fmt::format("{}/{}", name, dtype), replaced(text, "float32", dtype)});
  }
  return all;
}

std::vector<Subject> product_suite(int rows) {
  std::vector<Subject> all;
  for (const int batch : {1, 4}) {
    const std::string text = replaced(descriptor("linear_int4"), "3584", std::to_string(4 * rows));
    all.push_back({.name = fmt::format("linear_int4/{}", batch),
                   .descriptor = replaced(text, "[1, 4608]", fmt::format("[{}, 4608]", batch)),
                   .share_of_copy = 0.8});
  }

  const std::string square = fmt::format("[{0}, {0}]", std::max(rows, 64));
  const std::string gemm =
      replaced(replaced(descriptor("gemm"), "[4096, 1024]", square), "[2048, 1024]", square);
  for (const char* dtype : {"float32", "float16", "bfloat16"}) {
    all.push_back({.name = fmt::format("gemm/{}", dtype),
                   .descriptor = replaced(gemm, "float32", dtype),
                   .share_of_copy = std::nullopt,
                   .share_of_cublas = 0.9});
  }

  const std::string attention = replaced(descriptor("attention"), "float32", "float16");
  const std::string decode =
      replaced(replaced(attention, R"("is_causal": true,)", ""), "32, 1024, 64", "32, 1, 128");
  all.push_back({.name = "prefill",
                 .descriptor = replaced(attention, "1024", std::to_string(std::max(rows / 4, 16))),
                 .share_of_copy = std::nullopt});
  all.push_back({.name = "decode",
                 .descriptor = replaced(decode, "1024, 64", fmt::format("{}, 128", 2 * rows)),
                 .share_of_copy = std::nullopt});
  return all;
}

}  // namespace ks::bench
