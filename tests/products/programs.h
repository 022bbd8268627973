#pragma once

// Scripts for products, as support/script.h reads them.

#include <string>
#include <vector>

namespace ks::test {

struct Layer {
  std::string rows;  // A number, or the dim `m`.
  int columns = 0;
  int size_k = 0;
  std::string dtype = "bfloat16";
  int group = 128;
};

// The ways in which weights are stored: "dense", "int4", "nf4" and so on.
std::vector<std::string> weight_formats();

// y = x @ w.T + bias, with `w` dequantised from its format by plain tensor ops.
std::string linear_layer(const std::string& format, const Layer& layer);

// The same, with `x` made of int8 codes and a scale for every 32.
std::string integer_layer(const std::string& format, const Layer& layer);

// A descriptor in which all the inputs are constants, but for the activations.
std::string bound(const std::string& script);

struct CodedFactor {
  std::string dtype;
  int lines = 0;
  int block_lines = 1;  // That share a scale.
  int block_k = 0;      // With 0, there is no scale.
  std::string scale_dtype = "float32";
  bool is_stored_across = false;
};

// y = a @ b.T, where both are codes times scales.
std::string coded_product(const CodedFactor& left, const CodedFactor& right, int size_k);

// `text` with each `$0`, `$1`, ... replaced.
std::string with(std::string text, const std::vector<std::string>& arguments);

}  // namespace ks::test
