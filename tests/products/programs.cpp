#include "programs.h"

#include <map>
#include <regex>

#include "support/script.h"

namespace ks::test {
namespace {

// In these $0 is the dtype, $1 the columns, $2 K, $3 the groups and $4 their size.
std::string scale_groups() {
  return R"(
    scale = input(dtype=$0, shape=[$1, $3, 1])
    grouped = reshape(levels, shape=[$1, $3, $4])
    scaled = mul(grouped, scale))";
}
std::string scaled() { return scale_groups() + "\nw = reshape(scaled, shape=[$1, $2])"; }

std::string fields(int bits, const std::string& how = "") {
  return "packed = input(dtype=uint8, shape=[$1, '$2*" + std::to_string(bits) +
         "//8'])\ncodes = unpack_bits(packed, bits=" + std::to_string(bits) + how + ")";
}

std::string centred(int bits) {
  return fields(bits) + "\nreal = cast(codes, dtype=$0)\nlevels = sub(real, " +
         std::to_string(1 << (bits - 1)) + ")" + scaled();
}

const std::map<std::string, std::string>& formats() {
  static const std::map<std::string, std::string> scripts = {
      {"dense", "w = input(dtype=$0, shape=[$1, $2])"},
      {"transposed", "stored = input(dtype=$0, shape=[$2, $1])\nw = t(stored)"},
      {"int1", centred(1)},
      {"int2", centred(2)},
      {"int3", centred(3)},
      {"int4", centred(4)},
      {"int6", centred(6)},
      {"signed4", fields(4, ", signed=true") + "\nlevels = cast(codes, dtype=$0)" + scaled()},
      {"int4_with_zeros", R"(
         packed = input(dtype=uint8, shape=[$1, '$2//2'])
         zero = input(dtype=$0, shape=[$1, $3, 1])
         high = rshift(packed, 4)
         low = bitwise_and(packed, 15)
         codes = stack(high, low, dim=-1)
         real = cast(codes, dtype=$0)
         levels = sub(real, 8))" +
                              scale_groups() + R"(
         shifted = add(scaled, zero)
         w = reshape(shifted, shape=[$1, $2]))"},
      {"int4_in_halves", R"(
         packed = input(dtype=uint8, shape=[$1, $3, '$4//2'])
         high = rshift(packed, 4)
         low = bitwise_and(packed, 15)
         codes = cat(low, high, dim=-1)
         narrow = cast(codes, dtype=int8)
         middle = sub(narrow, 8)
         levels = cast(middle, dtype=$0))" +
                             scaled()},
      {"int4_down_columns", R"(
         packed = input(dtype=int32, shape=['$2//8', 1, $1])
         scale = input(dtype=$0, shape=[$3, 1, $1])
         zero = input(dtype=uint8, shape=[$3, 1, $1], range=[0, 15])
         steps = arange(start=0, end=32, step=4, dtype=int32)
         shifts = reshape(steps, shape=[1, 8, 1])
         moved = rshift(packed, shifts)
         codes = bitwise_and(moved, 15)
         grouped = reshape(codes, shape=[$3, $4, $1])
         middle = sub(grouped, zero)
         scaled = mul(middle, scale)
         stored = reshape(scaled, shape=[$2, $1])
         w = t(stored))"},
      {"nf4", fields(4) + R"(
         table = input(dtype=$0, shape=[16])
         positions = cast(codes, dtype=int64)
         levels = index(table, positions))" +
                  scaled()},
      {"nf4_with_zeros", fields(4) + R"(
         table = input(dtype=$0, shape=[16])
         zero = input(dtype=$0, shape=[$1, $3, 1])
         positions = cast(codes, dtype=int64)
         levels = index(table, positions))" +
                             scale_groups() + R"(
         shifted = add(scaled, zero)
         w = reshape(shifted, shape=[$1, $2]))"},
      {"table2", fields(2) + R"(
         table = input(dtype=$0, shape=[$1, 4])
         positions = cast(codes, dtype=int64)
         w = gather(table, positions, dim=1))"},
      {"int8", R"(
         codes = input(dtype=int8, shape=[$1, $2])
         scale = input(dtype=$0, shape=[$1, 1])
         levels = cast(codes, dtype=$0)
         w = mul(levels, scale))"},
      {"int4_less_a_byte", fields(4) + R"(
         zero = input(dtype=int8, shape=[$1, $3, 1])
         signed_codes = cast(codes, dtype=int8)
         in_groups = reshape(signed_codes, shape=[$1, $3, $4])
         centred = sub(in_groups, zero)
         levels = cast(centred, dtype=$0))" +
                               scaled()},
      {"int4_less_a_word", fields(4) + R"(
         zero = input(dtype=int32, shape=[$1, $3, 1])
         in_groups = reshape(codes, shape=[$1, $3, $4])
         centred = sub(in_groups, zero)
         wide = cast(centred, dtype=float32)
         small = div(wide, 1048576)
         matrix = reshape(small, shape=[$1, $2])
         w = cast(matrix, dtype=$0))"},
      // A table of 3 entries, and the signs in a tensor of their own.
      {"sign_and_magnitude", fields(2) + R"(
         sign_bytes = input(dtype=uint8, shape=[$1, '$2//8'])
         table = input(dtype=$0, shape=[3])
         signs = unpack_bits(sign_bytes, bits=1)
         is_negative = ne(signs, 0)
         clamped = clamp(codes, max=2)
         positions = cast(clamped, dtype=int64)
         magnitudes = index(table, positions)
         negated = neg(magnitudes)
         levels = where(is_negative, negated, magnitudes))" +
                                 scaled()},
      {"base3", R"(
         packed = input(dtype=uint8, shape=[$1, '$2//4', 1])
         powers = constant(data=[1, 3, 9, 27], dtype=int32)
         shifted = floor_divide(packed, powers)
         digits = remainder(shifted, 3)
         centred = sub(digits, 1)
         levels = cast(centred, dtype=$0))" +
                    scaled()},
      {"codebook", R"(
         codes = input(dtype=uint8, shape=[$1, '$2//4'])
         table = input(dtype=$0, shape=[256, 4])
         positions = cast(codes, dtype=int64)
         levels = index(table, positions))" +
                       scaled()},
      // Each block of 32 starts with its scale, and has its first half in the low nibbles.
      {"int4_in_blocks", R"(
         blocks = input(dtype=uint8, shape=[$1, '$2//32', 18])
         head = slice(blocks, dim=2, end=2)
         half = view(head, dtype=float16)
         scale = cast(half, dtype=float32)
         packed = slice(blocks, dim=2, start=2)
         low = bitwise_and(packed, 15)
         high = rshift(packed, 4)
         codes = cat(low, high, dim=-1)
         levels = cast(codes, dtype=float32)
         middle = sub(levels, 8)
         scaled = mul(middle, scale)
         narrow = cast(scaled, dtype=$0)
         w = reshape(narrow, shape=[$1, $2]))"},
      {"int4_over_halves_of_rows", R"(
         packed = input(dtype=uint8, shape=[$1, '$2//2'])
         low = bitwise_and(packed, 15)
         high = rshift(packed, 4)
         codes = cat(low, high, dim=-1)
         levels = cast(codes, dtype=$0))" +
                                       scaled()},
      {"int4_in_listed_groups", R"(
         packed = input(dtype=int32, shape=['$2//8', 1, $1])
         scales = input(dtype=$0, shape=[$3, $1])
         zeros = input(dtype=int32, shape=[$3, $1], range=[0, 15])
         groups = input(dtype=int32, shape=[$2])
         steps = arange(start=0, end=32, step=4, dtype=int32)
         shifts = reshape(steps, shape=[1, 8, 1])
         moved = rshift(packed, shifts)
         fields = bitwise_and(moved, 15)
         codes = reshape(fields, shape=[$2, $1])
         scale = index(scales, groups)
         word = index(zeros, groups)
         zero = bitwise_and(word, 15)
         middle = sub(codes, zero)
         stored = mul(middle, scale)
         w = t(stored))"},
      {"float8", R"(
         codes = input(dtype=float8_e4m3fn, shape=[$1, $2])
         levels = cast(codes, dtype=$0))" +
                     scaled()},
  };
  return scripts;
}

std::string coded(const std::string& name, const CodedFactor& factor, int size_k) {
  const auto text = [](int number) { return std::to_string(number); };
  const std::string codes = with(
      "$0_codes = input(dtype=$1, shape=[$2, $3], strides=[$4])\n$0_levels = cast($0_codes, "
      "dtype=float32)\n",
      {name, factor.dtype, text(factor.lines), text(size_k),
       factor.is_stored_across ? "1, " + text(factor.lines) : text(size_k) + ", 1"});
  if (factor.block_k == 0) return codes + with("$0 = alias($0_levels)\n", {name});
  return codes + with(R"(
      $0_stored = input(dtype=$1, shape=[$4, 1, $5, 1]$8)
      $0_scales = cast($0_stored, dtype=float32)
      $0_blocks = expand($0_scales, size=[$4, $6, $5, $7])
      $0_padded = reshape($0_blocks, shape=['$4*$6', '$5*$7'])
      $0_lines = slice($0_padded, dim=0, end=$2)
      $0_each = slice($0_lines, dim=1, end=$3)
      $0 = mul($0_levels, $0_each)
      )",
                      {name, factor.scale_dtype, text(factor.lines), text(size_k),
                       text((factor.lines - 1) / factor.block_lines + 1),
                       text((size_k - 1) / factor.block_k + 1), text(factor.block_lines),
                       text(factor.block_k),
                       factor.scale_dtype == "float8_e8m0fnu" ? ", range=[0.125, 8]" : ""});
}

}  // namespace

std::string coded_product(const CodedFactor& left, const CodedFactor& right, int size_k) {
  return coded("a", left, size_k) + coded("b", right, size_k) + "y = linear(a, b)\noutput(y)";
}

std::vector<std::string> weight_formats() {
  std::vector<std::string> names;
  for (const auto& entry : formats()) names.push_back(entry.first);
  return names;
}

std::string linear_layer(const std::string& format, const Layer& layer) {
  return with(
      formats().at(format) + R"(
                x = input(dtype=$0, shape=[$5, $2])
                bias = input(dtype=$0, shape=[$1])
                y = linear(x, w, bias)
                output(y))",
      {layer.dtype, std::to_string(layer.columns), std::to_string(layer.size_k),
       std::to_string(layer.size_k / layer.group), std::to_string(layer.group), layer.rows});
}

std::string integer_layer(const std::string& format, const Layer& layer) {
  std::string script = linear_layer(format, layer);
  const std::size_t start = script.find("x = input");
  return script.replace(start, script.find('\n', start) - start,
                        with(R"(
      bytes = input(dtype=int8, shape=[$1, '$2//32', 32])
      sizes = input(dtype=$0, shape=[$1, '$2//32', 1])
      whole = cast(bytes, dtype=$0)
      blocks_of_x = mul(whole, sizes)
      x = reshape(blocks_of_x, shape=[$1, $2]))",
                             {layer.dtype, layer.rows, std::to_string(layer.size_k)}));
}

std::string bound(const std::string& script) {
  return from_script(std::regex_replace(
      script, std::regex(R"((^|\s)(?!x |bytes |sizes )(\w+ = input\())"), "$1$2constant=true, "));
}

std::string with(std::string text, const std::vector<std::string>& arguments) {
  for (std::size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    text.replace(at, 2, arguments.at(text[at + 1] - '0'));
  }
  return text;
}

}  // namespace ks::test
