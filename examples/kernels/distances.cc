// The Manhattan distance from each query to each point. A task is `Rows` queries, whose sums for
// `Columns` points at a time stay in registers.

#include <kernsmith/vec.h>

#include <cstdint>

constexpr int kFeatures = 64;

template <int Rows, int Columns>
void tile(const float* queries, const float* points, float* distances, int64_t n) {
  ks::Vec<float, Columns> sums[Rows] = {};
  for (int k = 0; k < kFeatures; ++k) {
    const auto feature = ks::load<Columns, sizeof(float)>(points + k * n);
    for (int r = 0; r < Rows; ++r) {
      const auto query = ks::splat<float, Columns>(queries[r * kFeatures + k]);
      sums[r] = ks::add(sums[r], ks::abs(ks::sub(query, feature)));
    }
  }
  for (int r = 0; r < Rows; ++r) ks::store<sizeof(float)>(distances + r * n, sums[r]);
}

template <int Rows, int Columns>
void distances(const float* queries, const float* points, float* out, int64_t n, int64_t begin,
               int64_t end) {
  for (int64_t row = begin * Rows; row < end * Rows; row += Rows) {
    for (int64_t column = 0; column < n; column += Columns) {
      tile<Rows, Columns>(queries + row * kFeatures, points + column, out + row * n + column, n);
    }
  }
}
