#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace ks::test {

// A one-kernel program that exercises a form of a template, at a size with a tail.
struct Specimen {
  std::string name;
  std::string kind;
  std::string script;
};

inline std::ostream& operator<<(std::ostream& out, const Specimen& specimen) {
  return out << specimen.name;
}

inline const std::vector<Specimen>& catalogue() {
  static const std::vector<Specimen> specimens = {
      {"Dequantise", "map", R"(
         packed = input(dtype=uint8x4, shape=[37, 16])
         scale = input(dtype=float16, shape=[37, 1])
         bytes = reshape(packed, shape=[37, 64])
         codes = unpack_bits(bytes, bits=4)
         levels = cast(codes, dtype=float16)
         centred = sub(levels, 8)
         weights = mul(centred, scale)
         output(weights))"},
      {"Unpack", "map", R"(
         packed = input(dtype=uint8, shape=[1001])
         fields = unpack_bits(packed, bits=3)
         output(fields))"},
      {"UnpackByWarps", "map", R"(
         packed = input(dtype=uint8, shape=[9001])
         fields = unpack_bits(packed, bits=7)
         output(fields))"},
      {"BiasGelu", "map", R"(
         x = input(dtype=float32, shape=[19, 301])
         bias = input(dtype=float32, shape=[301])
         biased = add(x, bias)
         y = gelu(biased)
         output(y))"},
      {"Transpose", "transpose", R"(
         x = input(dtype=bfloat16, shape=[2, 72, 135])
         y = input(dtype=bfloat16, shape=[2, 135, 72])
         turned = permute(x, dims=[0, 2, 1])
         z = add(turned, y)
         output(z))"},
      {"PaddedTranspose", "transpose", R"(
         x = input(dtype=float32, shape=[37, 70])
         turned = permute(x, dims=[1, 0])
         y = pad(turned, pad=[1, 2, 3, 0])
         output(y))"},
      {"Softmax", "row", R"(
         x = input(dtype=float32, shape=[7, 1003])
         y = softmax(x, dim=1)
         output(y))"},
      {"RowSum", "row", R"(
         x = input(dtype=bfloat16, shape=[5, 3, 264])
         y = sum(x, dim=[0, 2])
         output(y))"},
      {"ColumnSum", "column", R"(
         x = input(dtype=float32, shape=[301, 140])
         y = sum(x, dim=0)
         top = amax(x, dim=0)
         output(y, top))"},
      {"ColumnSoftmax", "column", R"(
         x = input(dtype=float16, shape=[3, 45, 72])
         y = softmax(x, dim=1)
         output(y))"},
      {"RowScan", "scan", R"(
         x = input(dtype=float32, shape=[5, 1003])
         y = cumsum(x, dim=1)
         output(y))"},
      {"ColumnScan", "scan", R"(
         x = input(dtype=int32, shape=[83, 70])
         y = cumsum(x, dim=0)
         output(y))"},
  };
  return specimens;
}

}  // namespace ks::test
