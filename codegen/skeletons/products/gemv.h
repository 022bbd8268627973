#pragma once

// The gemv skeleton: a few vectors, the rows, times a matrix whose lines run along the depth. Its
// own parameters:
//
//   interleave  a packet holds every n-th element first, so that fields need no shuffling
//   step        CPU: elements whose sum is scaled at once
//   unroll      CUDA: packets in straight-line code
//   lines       of the matrix, and
//   vectors     that a thread multiplies at once
//   depth       CPU: how much of the vectors stays in the first cache
//   pairs       CPU: a lane multiplies two bfloat16 elements at once
//   prefetch    CPU: it asks ahead for the matrix
//   team        CUDA: threads that share a line
//   splits      CUDA: blocks that share a line, at the cost of a second launch

#include "codegen/skeletons/products/codes.h"

namespace ks {

int gemv_lanes(const Problem& problem);  // Of an accumulator.

// The shape with the vectors as its rows.
ProductShape gemv_shape(const Problem& problem);

// How a config cuts the lines of the matrix.
struct GemvPacking {
  GemvPacking(const Problem& problem, const ProductShape& shape, const Config& config);

  int width;
  int interleave;
  int lanes;
  int step;  // The elements that are summed before they are scaled.
  ScaledCodes matrix;
  int deal = 1;                 // The neighbouring codes that go to one lane, as they share a word.
  bool scales_by_lane = false;  // If not, one scale serves a whole step.

  // Otherwise the last packet of a line may be short.
  bool needs_whole_steps() const { return interleave > 1 || step > width || scales_by_lane; }
};

Schedule write_gemv(KernelWriter& writer, const Config& config, Code& body);

}  // namespace ks
