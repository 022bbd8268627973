#include "sim/isa/fragments.h"

#include <algorithm>

#include "sim/isa/narrow_float.h"

namespace ks::sim {
namespace {

// Formats of a factor's elements: how many fit in a register, and the value of one.
struct Half {
  static constexpr unsigned kPerWord = 2;
  static float value(u32 bits) { return half_to_float(bits); }
};
struct Bfloat {
  static constexpr unsigned kPerWord = 2;
  static float value(u32 bits) { return std::bit_cast<float>(bits << 16); }
};
struct Tf32 {
  static constexpr unsigned kPerWord = 1;
  static float value(u32 bits) { return std::bit_cast<float>(bits & 0xffffe000); }
};
struct E4m3 {
  static constexpr unsigned kPerWord = 4;
  static float value(u32 bits) { return e4m3_to_float(bits); }
};
struct E5m2 {
  static constexpr unsigned kPerWord = 4;
  static float value(u32 bits) { return half_to_float(bits << 8); }
};
template <unsigned kBits, bool kSigned>
struct Integer {
  static constexpr unsigned kPerWord = 32 / kBits;
  static float value(u32 bits) {
    const u32 top = bits << (32 - kBits);
    return static_cast<float>(kSigned ? static_cast<s32>(top) >> (32 - kBits)
                                      : static_cast<s32>(top >> (32 - kBits)));
  }
};

template <typename Format>
unsigned unpack(const Lanes& words, Unpacked& out) {
  for (unsigned element = 0; element < Format::kPerWord; ++element) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      out[element][lane] = Format::value(words[lane] >> (element * 32 / Format::kPerWord));
    }
  }
  return Format::kPerWord;
}

// In the order of take_factor_format.
constexpr unsigned (*kUnpackers[])(const Lanes&, Unpacked&) = {unpack<Half>,
                                                               unpack<Bfloat>,
                                                               unpack<Tf32>,
                                                               unpack<E4m3>,
                                                               unpack<E5m2>,
                                                               unpack<Integer<8, true>>,
                                                               unpack<Integer<8, false>>,
                                                               unpack<Integer<4, true>>,
                                                               unpack<Integer<4, false>>};
constexpr int kFirstIntegerFormat = 5;

}  // namespace

Lanes transposed(const Lanes& tile) {
  const auto elements = std::bit_cast<std::array<std::array<uint16_t, 8>, 8>>(tile);
  std::array<std::array<uint16_t, 8>, 8> result;
  for (unsigned row = 0; row < 8; ++row) {
    for (unsigned column = 0; column < 8; ++column) result[row][column] = elements[column][row];
  }
  return std::bit_cast<Lanes>(result);
}

unsigned unpack_factor(unsigned format, const Lanes& words, Unpacked& out) {
  return kUnpackers[format](words, out);
}

void multiply_tiles(const Unpacked& a, const Unpacked& b, unsigned elements, Sums& sums) {
  for (unsigned element = 0; element < elements; ++element) {
    const std::array<float, kWarpSize>& from = b[element];
    SumsRow b_rows[4];
#pragma GCC unroll 4
    for (unsigned t = 0; t < 4; ++t) {
      b_rows[t] = SumsRow{from[t],      from[4 + t],  from[8 + t],  from[12 + t],
                          from[16 + t], from[20 + t], from[24 + t], from[28 + t]};
    }
    for (size_t row = 0; row < kTileRows; ++row) {
      const float* factors = &a[element][4 * row];
      sums.rows[row] += (factors[0] * b_rows[0] + factors[1] * b_rows[1]) +
                        (factors[2] * b_rows[2] + factors[3] * b_rows[3]);
    }
  }
}

Lanes accumulate(Accumulator accumulator, unsigned i, const Lanes& c,
                 const std::array<Sums, 2>& sums) {
  const auto flat =
      std::bit_cast<std::array<float, 2 * kWarpSize>>(sums[accumulator == Float16 ? i : i / 2]);
  Lanes d;
  const auto fill = [&](auto combine) {
    for (size_t lane = 0; lane < kWarpSize; ++lane)
      d[lane] = combine(c[lane], flat[2 * lane], flat[2 * lane + 1]);
  };
  const bool odd = i % 2 != 0;
  if (accumulator == Float32) {
    fill([&](u32 old, float left, float right) {
      return std::bit_cast<u32>(std::bit_cast<float>(old) + (odd ? right : left));
    });
  } else if (accumulator == Float16) {
    fill([](u32 old, float left, float right) {
      return float_to_half(half_to_float(old) + left) |
             float_to_half(half_to_float(old >> 16) + right) << 16;
    });
  } else {
    fill([&](u32 old, float left, float right) {
      const s64 total = s64{static_cast<s32>(old)} + static_cast<s32>(odd ? right : left);
      return static_cast<u32>(accumulator == Int32 ? total
                                                   : std::clamp<s64>(total, INT32_MIN, INT32_MAX));
    });
  }
  return d;
}

int take_factor_format(Decoder& d) {
  return d.take_one({"f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8", "s4", "u4"});
}

void expect_matching_types(Decoder& d, Accumulator accumulator, int a_format, int b_format) {
  const bool is_integer = accumulator == Int32;
  const unsigned per_word = kElementsPerWord[a_format];
  d.expect((a_format >= kFirstIntegerFormat) == is_integer &&
               (b_format >= kFirstIntegerFormat) == is_integer &&
               (per_word >= 4 ? kElementsPerWord[b_format] == per_word : a_format == b_format),
           "types that go together");
}

std::vector<Row> source_rows(Decoder& d, size_t operand, size_t count, Type type) {
  if (d.items(operand).size() != count)
    d.reject({"operand ", operand + 1, " must be ", count, " registers"});
  std::vector<Row> rows;
  for (const ptx::Operand& item : d.items(operand)) rows.push_back(d.read(item, type).low);
  return rows;
}

std::vector<Row> result_rows(Decoder& d, size_t count) {
  if (d.items(0).size() != count) d.reject({"the result must be ", count, " registers"});
  std::vector<Row> rows;
  for (const ptx::Operand& item : d.items(0)) rows.push_back(d.destination(item, kB32).low);
  return rows;
}

void make_warp_wide(Decoder& d, Step& step) {
  d.take_one({"sync"});
  d.take_one({"aligned"});
  step.flow = Flow::Collective;
  step.aligned = true;
}

}  // namespace ks::sim
