// A warp's tensor-core instructions: ldmatrix, stmatrix, movmatrix and mma.
#include "sim/exec/access.h"
#include "sim/isa/fragments.h"

namespace ks::sim {
namespace {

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

// What a step needs to know of an mma, kept in its offset.
struct Product {
  uint8_t a_format, b_format;
  uint8_t row_tiles;  // m / 8
  uint8_t k_tiles;    // registers of B
  Accumulator accumulator;
  std::array<uint8_t, 3> unused{};
};

// Sources: the registers of A, then B, then C.
void multiply_accumulate(Warp& warp, const Step& step) {
  const auto product = std::bit_cast<Product>(step.offset);
  const unsigned first_b = product.row_tiles * product.k_tiles;
  const unsigned first_c = first_b + product.k_tiles;
  std::array<Sums, 2> sums{};
  Unpacked a;
  Unpacked b;
  for (unsigned depth = 0; depth < product.k_tiles; ++depth) {
    const unsigned elements =
        unpack_factor(product.b_format, warp.source(step, first_b + depth), b);
    for (unsigned tile = 0; tile < product.row_tiles; ++tile) {
      unpack_factor(product.a_format, warp.source(step, depth * product.row_tiles + tile), a);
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
  const unsigned k_tiles = k / (4 * per_word);
  expect_matching_types(d, accumulator, a_format, b_format);
  d.expect(k_tiles == 1 || (k_tiles == 2 && row_tiles == 2), "a shape that suits the types");
  const bool is_turing = k_tiles == 1 && (is_integer ? row_tiles == 1 : a_format == 0);
  d.require_sm(is_turing ? 75 : !is_integer && per_word == 4 ? 89 : 80);
  if (is_integer && d.take("satfinite")) accumulator = SaturatedInt32;

  const size_t sums = size_t{row_tiles} * (accumulator == Float16 ? 1 : 2);
  std::vector<Row> sources = source_rows(d, 1, size_t{row_tiles} * k_tiles);
  for (const Row row : source_rows(d, 2, k_tiles)) sources.push_back(row);
  for (const Row row : source_rows(d, 3, sums, accumulator == Float32 ? kF32 : kB32))
    sources.push_back(row);
  Step& step = d.emit(multiply_accumulate, result_rows(d, sums), sources);
  step.offset =
      std::bit_cast<u64>(Product{static_cast<uint8_t>(a_format), static_cast<uint8_t>(b_format),
                                 row_tiles, static_cast<uint8_t>(k_tiles), accumulator});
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
