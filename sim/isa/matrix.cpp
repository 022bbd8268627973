// Tensor-core instructions. In every fragment, lane 4g + t holds part of row g: the columns that
// fill the t-th of that row's four registers.
#include <algorithm>

#include "sim/exec/access.h"
#include "sim/isa/narrow_float.h"

namespace ks::sim {
namespace {

constexpr unsigned kRowBytes = 16;
constexpr unsigned kTileRows = 8;
constexpr unsigned kColumns = 8;  // n, in every shape

Lanes transposed(const Lanes& tile) {
  const auto elements = std::bit_cast<std::array<std::array<uint16_t, 8>, 8>>(tile);
  std::array<std::array<uint16_t, 8>, 8> result;
  for (unsigned row = 0; row < 8; ++row) {
    for (unsigned column = 0; column < 8; ++column) result[row][column] = elements[column][row];
  }
  return std::bit_cast<Lanes>(result);
}

// Lanes 8i to 8i + 7 give the addresses of the rows of tile i.
Located locate_tiles(Warp& warp, const Step& step, AccessKind kind, unsigned tiles) {
  Request request = request_of(warp, step, kind);
  request.lanes = kAllLanes >> (kWarpSize - tiles * kTileRows);
  return locate(warp, step, request);
}

// For both of these, the step's mode is whether to transpose.
void load_tiles(Warp& warp, const Step& step) {
  const Located from = locate_tiles(warp, step, AccessKind::Read, step.results);
  for (unsigned i = 0; i < step.results; ++i) {
    Lanes& tile = warp.result(step, i);
    for (size_t row = 0; row < kTileRows; ++row)
      std::memcpy(&tile[4 * row], from.at[i * kTileRows + row], kRowBytes);
    if (step.mode != 0) tile = transposed(tile);
  }
}

void store_tiles(Warp& warp, const Step& step) {
  const unsigned tiles = step.sources - 2;
  const Located to = locate_tiles(warp, step, AccessKind::Write, tiles);
  for (unsigned i = 0; i < tiles; ++i) {
    const Lanes tile =
        step.mode != 0 ? transposed(warp.source(step, 2 + i)) : warp.source(step, 2 + i);
    for (size_t row = 0; row < kTileRows; ++row) {
      const auto lane = static_cast<unsigned>(i * kTileRows + row);
      const auto* data = reinterpret_cast<const std::byte*>(&tile[4 * row]);
      watch_write(warp, step, to, lane, AccessKind::Write, data);
      std::memcpy(to.at[lane], data, kRowBytes);
    }
  }
}

void transpose_tile(Warp& warp, const Step& step) {
  warp.result(step) = transposed(warp.source(step, 0));
}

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

// One register of a factor, as [element][4 * row + t]. Products of these small integers and
// their sums are exact in float.
using Unpacked = std::array<std::array<float, kWarpSize>, 8>;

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
constexpr unsigned kElementsPerWord[] = {2, 2, 1, 4, 4, 4, 4, 8, 8};
constexpr int kFirstIntegerFormat = 5;

int take_factor_format(Decoder& d) {
  return d.take_one({"f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8", "s4", "u4"});
}

enum Accumulator : uint8_t { Float32, Float16, Int32, SaturatedInt32 };

// What a step needs to know of an mma, kept in its offset.
struct Product {
  uint8_t a_format, b_format;
  uint8_t row_tiles;    // m / 8
  uint8_t depth_tiles;  // registers of B
  Accumulator accumulator;
  std::array<uint8_t, 3> unused{};
};

using SumsRow = float __attribute__((vector_size(kColumns * sizeof(float))));
struct Sums {
  SumsRow rows[kTileRows];
};

// Adds the products of one register of A and one of B.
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

// Register `i` of D, from that of C. A lane's share of a tile is two neighbouring sums.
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

// Sources: the registers of A, then B, then C.
void multiply_accumulate(Warp& warp, const Step& step) {
  const auto product = std::bit_cast<Product>(step.offset);
  const unsigned first_b = product.row_tiles * product.depth_tiles;
  const unsigned first_c = first_b + product.depth_tiles;
  std::array<Sums, 2> sums{};
  Unpacked a;
  Unpacked b;
  for (unsigned depth = 0; depth < product.depth_tiles; ++depth) {
    const unsigned elements = kUnpackers[product.b_format](warp.source(step, first_b + depth), b);
    for (unsigned tile = 0; tile < product.row_tiles; ++tile) {
      kUnpackers[product.a_format](warp.source(step, depth * product.row_tiles + tile), a);
      multiply_tiles(a, b, elements, sums[tile]);
    }
  }

  std::array<Lanes, 4> results;
  for (unsigned i = 0; i < step.results; ++i) {
    results[i] = accumulate(product.accumulator, i, warp.source(step, first_c + i), sums);
  }
  for (unsigned i = 0; i < step.results; ++i) warp.result(step, i) = results[i];
  warp.block().counters().matrix_macs += u64{first_b} * kTileRows * kColumns * 8;
}

std::vector<Row> source_rows(Decoder& d, size_t operand, size_t count, Type type = kB32) {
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

void decode_tile_transfer(Decoder& d) {
  d.take_one({"m8n8"});
  d.take_one({"b16"});
  const size_t tiles = size_t{1} << d.take_one({"x1", "x2", "x4"});
  const Space space = d.take_space();
  d.expect(space == Space::Shared || space == Space::Generic, "shared memory");
  Step& step = d.opcode() == "ldmatrix" ? d.emit_access(load_tiles, d.address(1, space), kRowBytes,
                                                        result_rows(d, tiles), {})
                                        : d.emit_access(store_tiles, d.address(0, space), kRowBytes,
                                                        {}, source_rows(d, 1, tiles));
  step.mode = d.take("trans") ? 1 : 0;
  make_warp_wide(d, step);
}

void decode_transpose(Decoder& d) {
  for (const std::string_view required : {"m8n8", "trans", "b16"}) d.take_one({required});
  make_warp_wide(d, d.emit(transpose_tile, result_rows(d, 1), source_rows(d, 1, 1)));
}

void decode_multiply(Decoder& d) {
  static constexpr std::pair<uint8_t, unsigned> kShapes[] = {{1, 16}, {1, 32}, {2, 4}, {2, 8},
                                                             {2, 16}, {2, 32}, {2, 64}};
  const auto [row_tiles, k] = kShapes[d.take_one(
      {"m8n8k16", "m8n8k32", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64"})];
  d.take_one({"row"});
  d.take_one({"col"});
  auto accumulator = static_cast<Accumulator>(d.take_one({"f32", "f16", "s32"}));
  const int a_format = take_factor_format(d);
  const int b_format = take_factor_format(d);
  d.expect(d.take_one({"f32", "f16", "s32"}) == accumulator, "C and D of one type");
  const bool is_integer = accumulator == Int32;
  const unsigned per_word = kElementsPerWord[a_format];
  const unsigned depth_tiles = k / (4 * per_word);
  d.expect((a_format >= kFirstIntegerFormat) == is_integer &&
               (b_format >= kFirstIntegerFormat) == is_integer &&
               (per_word >= 4 ? kElementsPerWord[b_format] == per_word : a_format == b_format),
           "types that go together");
  d.expect(depth_tiles == 1 || (depth_tiles == 2 && row_tiles == 2),
           "a shape that suits the types");
  const bool is_turing = depth_tiles == 1 && (is_integer ? row_tiles == 1 : a_format == 0);
  d.require_sm(is_turing ? 75 : !is_integer && per_word == 4 ? 89 : 80);
  if (is_integer && d.take("satfinite")) accumulator = SaturatedInt32;

  const size_t sums = size_t{row_tiles} * (accumulator == Float16 ? 1 : 2);
  std::vector<Row> sources = source_rows(d, 1, size_t{row_tiles} * depth_tiles);
  for (const Row row : source_rows(d, 2, depth_tiles)) sources.push_back(row);
  for (const Row row : source_rows(d, 3, sums, accumulator == Float32 ? kF32 : kB32))
    sources.push_back(row);
  Step& step = d.emit(multiply_accumulate, result_rows(d, sums), sources);
  step.offset =
      std::bit_cast<u64>(Product{static_cast<uint8_t>(a_format), static_cast<uint8_t>(b_format),
                                 row_tiles, static_cast<uint8_t>(depth_tiles), accumulator});
  make_warp_wide(d, step);
}

}  // namespace

std::span<const Opcode> matrix_opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"ldmatrix", decode_tile_transfer, KERNSMITH_SIM_SHARED, 75},
      {"stmatrix", decode_tile_transfer, KERNSMITH_SIM_SHARED, 90},
      {"movmatrix", decode_transpose, KERNSMITH_SIM_WARP, 75},
      {"mma", decode_multiply, KERNSMITH_SIM_MATRIX},
  };
  return kOpcodes;
}

}  // namespace ks::sim
