#include "bench/harness/suite.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <regex>
#include <sstream>
#include <utility>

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

// Of a size such as "32*n*blocks".
std::int64_t product_of(const std::string& size, const std::map<std::string, std::int64_t>& dims) {
  std::int64_t product = 1;
  std::istringstream factors(size);
  for (std::string factor; std::getline(factors, factor, '*');)
    product *= dims.contains(factor) ? dims.at(factor) : std::stoll(factor);
  return product;
}

// One of examples/layers, in float16 and at fixed sizes.
std::string stored_layer(std::string_view format, int batch, int columns) {
  using Json = nlohmann::ordered_json;
  constexpr int kDepth = 4608;
  Json layer =
      Json::parse(std::regex_replace(descriptor(format), std::regex("bfloat16"), "float16"));
  Json& x = layer["inputs"][0];
  Json& ops = layer["ops"];
  if (std::exchange(x["dtype"], "float16") != "float16") {
    const Json matrix = std::exchange(ops.back()["in"][1], "halves");
    ops.insert(ops.end() - 1,
               Json{{"out", "halves"}, {"op", "cast"}, {"in", {matrix}}, {"dtype", "float16"}});
  }
  const std::string depth = x["shape"][1];
  std::map<std::string, std::int64_t> sizes{
      {"rows", batch}, {"n", columns}, {"words", columns / 8}};
  sizes[depth.substr(depth.find('*') + 1)] = kDepth / std::stoi(depth);
  for (Json* list : {&layer["inputs"], &ops}) {
    for (Json& entry : *list) {
      for (std::size_t i = 0; entry.contains("shape") && i < entry["shape"].size(); ++i) {
        if (Json& size = entry["shape"][i]; size.is_string()) size = product_of(size, sizes);
      }
    }
  }
  layer.erase("dims");
  return layer.dump();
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
  const std::string plain = replaced(replaced(descriptor("linear_int4"), "bfloat16", "float16"),
                                     "3584", std::to_string(4 * rows));
  for (const int batch : {1, 4, 16, 32}) {
    all.push_back({fmt::format("linear_int4/{}", batch),
                   replaced(plain, "[1, 4608]", fmt::format("[{}, 4608]", batch))});
    if (batch > 16) all.back().share_of_copy.reset();
  }
  for (const char* format : {"q4_0", "q4_k", "awq4", "nf4"}) {
    for (const int batch : {1, 16})
      all.push_back(
          {fmt::format("linear_{}/{}", format, batch), stored_layer(format, batch, 4 * rows)});
  }

  const std::string square = fmt::format("[{0}, {0}]", std::max(rows, 64));
  const std::string gemm =
      replaced(replaced(descriptor("gemm"), "[4096, 1024]", square), "[2048, 1024]", square);
  for (const char* dtype : {"float32", "float16", "bfloat16"}) {
    all.push_back({.name = fmt::format("gemm/{}", dtype),
                   .descriptor = replaced(gemm, "float32", dtype),
                   .share_of_copy = std::nullopt,
                   .share_of_cublas = 0.95});
  }
  for (const char* codes : {"int8", "float8"}) {
    all.push_back(
        {.name = fmt::format("gemm/{}", codes),
         .descriptor = replaced(descriptor(fmt::format("gemm_{}", codes)), "[4096, 4096]", square),
         .share_of_copy = std::nullopt});
  }

  const std::string attention = replaced(descriptor("attention"), "float32", "float16");
  const std::string decode =
      replaced(replaced(attention, R"("is_causal": true,)", ""), "32, 1024, 64", "32, 1, 128");
  all.push_back({.name = "prefill",
                 .descriptor = replaced(attention, "1024", std::to_string(std::max(rows / 4, 16))),
                 .share_of_copy = std::nullopt,
                 .share_of_pytorch = 1});
  all.push_back({.name = "decode",
                 .descriptor = replaced(decode, "1024, 64", fmt::format("{}, 128", 2 * rows)),
                 .share_of_copy = std::nullopt,
                 .share_of_pytorch = 1});
  return all;
}

}  // namespace ks::bench
