// The cuBLAS functions that the GPU kit calls, as their manual defines them, on the simulator's
// memory. They take beta to be 0.

#include <vector>

#include "client/cuda_api.h"

namespace {

constexpr int kInvalidValue = 7;

// A column-major matrix on the host, as op(A) with `rows` and `columns`.
class Matrix {
 public:
  Matrix(CuPointer a, int transposed, int rows, int columns, int leading)
      : row_step_(transposed ? leading : 1),
        column_step_(transposed ? 1 : leading),
        values_((rows - 1) * row_step_ + (columns - 1) * column_step_ + 1) {
    is_valid = leading >= (transposed ? columns : rows) &&
               cuMemcpyDtoH_v2(values_.data(), a, values_.size() * sizeof(float)) == Success;
  }

  float& operator()(int row, int column) {
    return values_[row * row_step_ + column * column_step_];
  }
  int store(CuPointer to) const {
    return cuMemcpyHtoD_v2(to, values_.data(), values_.size() * sizeof(float));
  }

  bool is_valid;

 private:
  size_t row_step_;
  size_t column_step_;
  std::vector<float> values_;
};

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cublasCreate_v2(void** /*handle*/) { return cuCtxSynchronize(); }

int cublasSetMathMode(void* /*handle*/, int /*mode*/) { return 0; }

// For float32, which is type 0.
int cublasGemmEx(void* /*handle*/, int transa, int transb, int m, int n, int k, const float* alpha,
                 CuPointer a, int a_type, int lda, CuPointer b, int b_type, int ldb,
                 const float* beta, CuPointer c, int c_type, int ldc, int /*compute_type*/,
                 int /*algorithm*/) {
  if ((a_type | b_type | c_type) != 0 || *beta != 0) return kInvalidValue;
  Matrix left(a, transa, m, k, lda);
  Matrix right(b, transb, k, n, ldb);
  Matrix to(c, 0, m, n, ldc);
  if (!left.is_valid || !right.is_valid || !to.is_valid) return kInvalidValue;
  for (int i = 0; i < m * n; ++i) {
    double sum = 0;
    for (int j = 0; j < k; ++j) sum += double{left(i % m, j)} * right(j, i / m);
    to(i % m, i / m) = static_cast<float>(*alpha * sum);
  }
  return to.store(c);
}

int cublasSgeam(void* /*handle*/, int transa, int /*transb*/, int m, int n, const float* alpha,
                CuPointer a, int lda, const float* beta, CuPointer /*b*/, int /*ldb*/, CuPointer c,
                int ldc) {
  Matrix from(a, transa, m, n, lda);
  Matrix to(c, 0, m, n, ldc);
  if (!from.is_valid || !to.is_valid || *beta != 0) return kInvalidValue;
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) to(i, j) = *alpha * from(i, j);
  }
  return to.store(c);
}

int cublasSgemv_v2(void* /*handle*/, int trans, int m, int n, const float* alpha, CuPointer a,
                   int lda, CuPointer x, int incx, const float* beta, CuPointer y, int incy) {
  const int rows = trans ? n : m;
  const int columns = trans ? m : n;
  Matrix matrix(a, trans, rows, columns, lda);
  Matrix from(x, 0, 1, columns, incx);
  Matrix to(y, 0, 1, rows, incy);
  if (!matrix.is_valid || !from.is_valid || !to.is_valid || *beta != 0) return kInvalidValue;
  for (int i = 0; i < rows; ++i) {
    double sum = 0;
    for (int j = 0; j < columns; ++j) sum += double{matrix(i, j)} * from(0, j);
    to(0, i) = static_cast<float>(*alpha * sum);
  }
  return to.store(y);
}
}
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
