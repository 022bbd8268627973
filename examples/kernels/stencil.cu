// The mean of each inner point's four neighbours. A block stages its tile, with a border, in shared
// memory, and each thread writes ROWS_PER_THREAD points.

template <int TILE_X, int TILE_Y, int ROWS_PER_THREAD>
__global__ void stencil(const float* x, float* y, int rows, int columns) {
  constexpr int kHeight = TILE_Y * ROWS_PER_THREAD;
  __shared__ float tile[kHeight + 2][TILE_X + 2];
  const int top = blockIdx.y * kHeight, left = blockIdx.x * TILE_X;

  for (int r = threadIdx.y; r < kHeight + 2 && top + r < rows + 2; r += TILE_Y) {
    for (int c = threadIdx.x; c < TILE_X + 2 && left + c < columns + 2; c += TILE_X) {
      tile[r][c] = x[(top + r) * (columns + 2) + left + c];
    }
  }
  __syncthreads();

  const int c = threadIdx.x;
  for (int r = threadIdx.y; r < kHeight && top + r < rows && left + c < columns; r += TILE_Y) {
    const float total =
        (tile[r + 1][c] + tile[r + 1][c + 2]) + (tile[r][c + 1] + tile[r + 2][c + 1]);
    y[(top + r) * columns + left + c] = 0.25F * total;
  }
}
