#pragma once

// A tensor as rows along its last axis, for the nodes that multiply matrices. Their errors are
// bounded through the lengths of the rows that meet, so that the bounds cost no second product.

#include <array>
#include <cstdint>
#include <vector>

#include "codegen/reference/nodes.h"
#include "codegen/reference/places.h"

namespace ks::reference {

struct RealRows {
  // A kernel may round the elements to `narrow`, and so the ends of their intervals.
  RealRows(const Estimate& tensor, DType narrow);

  const double* operator[](std::int64_t row) const { return values.data() + row * size_k; }
  long double reach(std::int64_t row) const { return lengths[row] + doubts[row]; }

  std::int64_t size_k;
  std::vector<double> values;
  std::vector<long double> lengths;  // Euclidean. Not finite if an element is not.
  std::vector<long double> doubts;   // The length of the greatest error that a row may have.
};

// How far from its value an element may be, even after a rounding to `narrow`, if it is not exact.
double doubt_of(const Ranking& ranking, const Element& element, DType narrow);

// Steps through the batches of the task's result. Its offset counts the operand's matrices.
Odometer batches_of(const Task& task, const Estimate& operand);

// In several chains, which the compiler can keep in vector registers.
template <class T>
T dot(const T* a, const T* b, std::int64_t size_k) {
  std::array<T, 8> sums{};
  std::int64_t k = 0;
  for (; k + std::ssize(sums) <= size_k; k += sums.size()) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += a[k + i] * b[k + i];
  }
  T total = 0;
  for (; k < size_k; ++k) total += a[k] * b[k];
  for (const T sum : sums) total += sum;
  return total;
}

}  // namespace ks::reference
