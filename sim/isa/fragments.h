// The registers of tensor-core instructions. Each holds a tile of 8 rows of 16 bytes, and lane
// 4g + t has the t-th word of row g.
#pragma once

#include "sim/isa/decoder.h"

namespace ks::sim {

inline constexpr unsigned kRowBytes = 16;
inline constexpr unsigned kTileRows = 8;
inline constexpr unsigned kColumns = 8;  // of a tile of sums

// A factor's format is its position among f16, bf16, tf32, e4m3, e5m2, s8, u8, s4 and u4.
inline constexpr unsigned kElementsPerWord[] = {2, 2, 1, 4, 4, 4, 4, 8, 8};
enum Accumulator : uint8_t { Float32, Float16, Int32, SaturatedInt32 };

using SumsRow = float __attribute__((vector_size(kColumns * sizeof(float))));
struct Sums {
  SumsRow rows[kTileRows];
};

Lanes transposed(const Lanes& tile);  // of 16-bit elements
// Returns the elements in a word.
unsigned unpack_factor(unsigned format, const Lanes& words, Unpacked& out);
// Adds the products of one register of A and one of B.
void multiply_tiles(const Unpacked& a, const Unpacked& b, unsigned elements, Sums& sums);
// Register `i` of D, from that of C. A lane's share of a tile is two neighbouring sums.
Lanes accumulate(Accumulator accumulator, unsigned i, const Lanes& c,
                 const std::array<Sums, 2>& sums);

int take_factor_format(Decoder& d);
void expect_matching_types(Decoder& d, Accumulator accumulator, int a_format, int b_format);
std::vector<Row> source_rows(Decoder& d, size_t operand, size_t count, Type type = kB32);
std::vector<Row> result_rows(Decoder& d, size_t count);
// Takes .sync.aligned.
void make_warp_wide(Decoder& d, Step& step);

}  // namespace ks::sim
