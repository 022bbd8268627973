#include "bench/harness/suite.h"

#include <fmt/core.h>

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

}  // namespace ks::bench
