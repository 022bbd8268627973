// One warp's part of a product of two tiles in shared memory: on the tensor cores for half types
// and bytes, and in plain arithmetic for the rest.
#pragma once

#include "cuda/schedule/mma.h"
#include "cuda/schedule/shared_tile.h"

namespace ks {

// A slice of some lines. Each 16 of them are one left factor of mma(), or two right ones.
template <int Lines>
struct SliceOf {
  uint32 words[Lines / 16][4];
};

// Reads a warp's lines of a tile, which start at `first`, as the left or the right factor. Only a
// half type may be stored across its lines.
template <class Tile, bool Left, bool = kOnTensorCores<typename Tile::T>>
class TileReader {
 public:
  KS_INLINE TileReader(const char* tile, int first)
      : place_(tile, (Tile::kAlongK ? first + line() : size_k()) + threadIdx.x % 8,
               Tile::kAlongK ? size_k() : first + line()) {}

  // The slice from K, of 16 lines.
  template <int Line, int K>
  KS_INLINE void fragment(int stage, uint32 (&out)[4]) const {
    constexpr bool kAlong = Tile::kAlongK;
    load_matrices<!kAlong>(place_.template moved<kAlong ? Line : K, kAlong ? K : Line>(stage), out);
  }

  template <int Lines, int K>
  KS_INLINE SliceOf<Lines> fragments(int stage) const {
    SliceOf<Lines> slice;
    for_constants<Lines / 16>([&](auto i) KS_LAMBDA {
      fragment<16 * decltype(i)::kValue, K>(stage, slice.words[decltype(i)::kValue]);
    });
    return slice;
  }

 private:
  // Of the matrix of 8 lines and one chunk that this thread has a row of.
  static KS_INLINE int line() { return (Left ? threadIdx.x : threadIdx.x / 2) & 8; }
  static KS_INLINE int size_k() {
    return (Left ? threadIdx.x / 16 : threadIdx.x / 8) % 2 * Tile::kChunk;
  }

  typename Tile::Place place_;
};

template <class Tile, bool Left>
class TileReader<Tile, Left, false> {
  using T = typename Tile::T;

 public:
  static constexpr int kSizeK = Tile::kSizeK, kChunk = Tile::kChunk;

  KS_INLINE TileReader(const char* tile, int first)
      : tile_(tile),
        own_(first + (Left ? threadIdx.x % kWarp / 4 : threadIdx.x % 4 * 2)),
        strips_{{tile, own_, 0}, {tile, own_ + 1, 0}} {}

  // One chunk of K, from `k`, of the thread's i-th line.
  KS_INLINE Vec<T, kChunk> line(int stage, int i, int k) const {
    const int near = Left ? 0 : i % 2, far = (Left ? i : i / 2) * 8;
    if constexpr (Tile::kAlongK) {
      return load<kChunk, kChunkBytes>(strips_[near].advanced(stage, k) + far * Tile::kLength);
    } else {
      return generate<T, kChunk>(
          [&](int j) KS_LAMBDA { return at(stage + j * Tile::kPitch, k, own_ + near)[far]; });
    }
  }

  // The thread's two lines in a block of 8, of a right factor that is stored across its lines.
  KS_INLINE Vec<T, 2> pair(int stage, int block, int k) const {
    return load<2, 2 * sizeof(T)>(at(stage + k * Tile::kPitch, 0, own_) + 8 * block);
  }

 private:
  KS_INLINE const T* at(int bytes, int strip, int element) const {
    return reinterpret_cast<const T*>(tile_ + Tile::offset(strip, element) + bytes);
  }

  const char* tile_;
  int own_;
  typename Tile::Place strips_[2];  // Of the first lines, where they lie along K.
};

// In each block of 16 x 8 sums, thread 4 * g + t has columns 2 * t and 2 * t + 1 of rows g and
// g + 8, as the tensor cores leave them.
template <class T, int Rows, int Columns>
struct WarpProduct {
  using Total = SumOf<T>;

  Vec<Total, 4> sums[Rows / 16][Columns / 8] = {};

  template <class B>
  KS_INLINE void add_slice(const SliceOf<Rows>& a, const SliceOf<Columns>& b) {
    KS_UNROLL
    for (int j = 0; j < Columns / 16; ++j) add_columns<B>(a, b.words[j], 2 * j);
  }

  // For the slice from K, with only the rows already in registers.
  template <int K, class ColumnReader>
  KS_INLINE void add_fragments(const SliceOf<Rows>& a, const ColumnReader& columns, int stage) {
    for_constants<Columns / 16>([&](auto j) KS_LAMBDA {
      uint32 b[4];
      columns.template fragment<16 * decltype(j)::kValue, K>(stage, b);
      add_columns<T>(a, b, 2 * decltype(j)::kValue);
    });
  }

  // In plain arithmetic.
  template <class RowReader, class ColumnReader>
  KS_INLINE void add_tiles(const RowReader& rows, const ColumnReader& columns, int row_stage,
                           int column_stage) {
#pragma unroll 1
    for (int k = 0; k < RowReader::kSizeK; k += RowReader::kChunk) {
      Vec<T, RowReader::kChunk> a[Rows / 8];
      KS_UNROLL
      for (int i = 0; i < Rows / 8; ++i) a[i] = rows.line(row_stage, i, k);
      KS_UNROLL
      for (int j = 0; j < Columns / 4; ++j) {
        const auto b = columns.line(column_stage, j, k);
        KS_UNROLL
        for (int i = 0; i < Rows / 8; ++i) {
          add_products(a[i], b, sums[i / 2][j / 2].regs[i % 2 * 2 + j % 2]);
        }
      }
    }
  }

  // With rows that are another product's sums, and a tile that is stored across its lines.
  template <class ColumnReader, int Blocks>
  KS_INLINE void add_sums(const Vec<Total, 4> (&rows)[Rows / 16][Blocks],
                          const ColumnReader& columns, int stage) {
    if constexpr (kOnTensorCores<T>) {
      for_constants<Blocks / 2>([&](auto k) KS_LAMBDA {
        constexpr int kBlock = 2 * decltype(k)::kValue;
        SliceOf<Rows> a;
        KS_UNROLL
        for (int i = 0; i < Rows / 16; ++i) {
          const auto halves = cast<T>(join(rows[i][kBlock], rows[i][kBlock + 1]));
          KS_UNROLL
          for (int word = 0; word < 4; ++word) a.words[i][word] = halves.regs[word];
        }
        add_fragments<8 * kBlock>(a, columns, stage);
      });
    } else {
      static_assert(Rows == 16);
      KS_UNROLL
      for (int k = 0; k < 8 * Blocks; ++k) {
        const T upper = __shfl_sync(~0u, rows[0][k / 8].regs[k % 2], k % 8 / 2, 4);
        const T lower = __shfl_sync(~0u, rows[0][k / 8].regs[k % 2 + 2], k % 8 / 2, 4);
        KS_UNROLL
        for (int j = 0; j < Columns / 8; ++j) {
          const auto b = columns.pair(stage, j, k);
          sums[0][j] =
              multiply_add(Vec<T, 4>{{upper, upper, lower, lower}}, join(b, b), sums[0][j]);
        }
      }
    }
  }

  // Calls f(row, column, packet) with the sums as packets of 4 along the rows. They are rearranged
  // in `shared`, 16 rows of at most 64 columns at a time for each warp.
  template <class F>
  KS_INLINE void for_each_packet(char* shared, F f) const {
    constexpr int kLength = Columns % 64 == 0 ? 64 : 32, kPitch = kLength + 8,
                  kAcross = kLength / 4;
    Total* const buffer = reinterpret_cast<Total*>(shared) + threadIdx.x / kWarp * 16 * kPitch;
    const int rank = threadIdx.x % kWarp;
    const uint32 own = shared_address(buffer + rank / 4 * kPitch + rank % 4 * 2).base;
    KS_UNROLL
    for (int piece = 0; piece < Rows / 16 * (Columns / kLength); ++piece) {
      const int i = piece % (Rows / 16), left = piece / (Rows / 16) * kLength;
      for_constants<kLength / 8>([&](auto j) KS_LAMBDA {
        constexpr int kColumn = 8 * decltype(j)::kValue;
        const auto& block = sums[i][(left + kColumn) / 8];
        store_shared(SharedAddress<kColumn * sizeof(Total)>{own}, low_half(block));
        store_shared(SharedAddress<(kColumn + 8 * kPitch) * sizeof(Total)>{own}, high_half(block));
      });
      __syncwarp();
      const int column = rank % kAcross * 4;
#pragma unroll 1
      for (int row = rank / kAcross; row < 16; row += kWarp / kAcross) {
        f(16 * i + row, left + column, load<4, kChunkBytes>(buffer + row * kPitch + column));
      }
      __syncwarp();
    }
  }

 private:
  // Two blocks of columns, from `block`.
  template <class B>
  KS_INLINE void add_columns(const SliceOf<Rows>& a, const uint32 (&b)[4], int block) {
    KS_UNROLL
    for (int i = 0; i < Rows / 16; ++i) {
      mma<T, B>(a.words[i], b[0], b[1], sums[i][block]);
      mma<T, B>(a.words[i], b[2], b[3], sums[i][block + 1]);
    }
  }
};

}  // namespace ks
