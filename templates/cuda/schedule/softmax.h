// The online softmax of attention, on scores that lie as the tensor cores leave them.
#pragma once

#include "cuda/schedule/shared_tile.h"

namespace ks {

constexpr float32 kLog2OfE = 1.44269504f;

KS_INLINE float32 quick_exp2(float32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

KS_INLINE float32 never() { return __uint_as_float(0xff800000); }

// The weight of a score that is `above` another. Scores keep their own units until then, because a
// mask of the least float32 would overflow in powers of two.
struct Exponential {
  float32 rate;  // Powers of two for a unit of score. It is positive.

  KS_INLINE float32 operator()(float32 above) const { return quick_exp2(above * rate); }
};

// A thread's share in the softmax of two queries, over the keys so far.
struct RunningSoftmax {
  float32 base[2] = {never(), never()};  // The score whose weight is 1. None is much greater.
  float32 total[2] = {};                 // Of the thread's own columns.

  // Turns scores into weights. The base follows the maximum only once that is well ahead, so most
  // tiles need no shuffle and no fading, and a weight is one fma and one exp2. A NaN needs no place
  // in the maximum: it reaches the results through its weight.
  template <int Keys, int Outputs>
  KS_INLINE void add(Exponential weight, Vec<float32, 4> (&scores)[Keys],
                     Vec<float32, 4> (&outputs)[Outputs]) {
    constexpr float32 kMostLead = 4;
    // A larger offset is rounded too coarsely to cancel against the score that it came from.
    constexpr float32 kLargestOffset = 1024;
    const auto score = [&](int half, int j)
                           KS_LAMBDA -> float32& { return scores[j / 2].regs[2 * half + j % 2]; };
    float32 top[2], offset[2];
    bool lags = false;
    KS_UNROLL
    for (int half = 0; half < 2; ++half) {
      top[half] = base[half];
      KS_UNROLL
      for (int j = 0; j < 2 * Keys; ++j) top[half] = fmaxf(top[half], score(half, j));
      offset[half] = -base[half] * weight.rate;
      lags |= (fmaf(top[half], weight.rate, offset[half]) > kMostLead) |
              (fabsf(offset[half]) > kLargestOffset);
    }
    if (__any_sync(~0u, lags)) {
      KS_UNROLL
      for (int half = 0; half < 2; ++half) {
        top[half] = fmaxf(top[half], __shfl_xor_sync(~0u, top[half], 1));
        top[half] = fmaxf(top[half], __shfl_xor_sync(~0u, top[half], 2));
        const float32 shift = rebase(weight, half, top[half], outputs);
        KS_UNROLL
        for (int j = 0; j < 2 * Keys; ++j) score(half, j) -= shift;
        offset[half] = 0;
      }
    }
    KS_UNROLL
    for (int j = 0; j < 4 * Keys; ++j) {
      float32& own = score(j % 2, j / 2);
      total[j % 2] += own = quick_exp2(fmaf(own, weight.rate, offset[j % 2]));
    }
  }

  // Fades all that was weighed against a lower base. Returns what to take off a score.
  template <int Outputs>
  KS_INLINE float32 rebase(Exponential weight, int half, float32 higher,
                           Vec<float32, 4> (&outputs)[Outputs]) {
    const float32 shift = higher == never() ? 0 : higher;
    const float32 fading = weight(base[half] - shift);
    base[half] = higher;
    total[half] *= fading;
    multiply(half, fading, outputs);
    return shift;
  }

  // Over all the columns. The whole warp calls it.
  KS_INLINE float32 total_of(int half) const {
    const float32 sum = total[half] + __shfl_xor_sync(~0u, total[half], 1);
    return sum + __shfl_xor_sync(~0u, sum, 2);
  }

  template <int Outputs>
  KS_INLINE void normalise(Vec<float32, 4> (&outputs)[Outputs]) const {
    KS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float32 sum = total_of(half);
      multiply(half, sum == 0 ? 0 : 1 / sum, outputs);
    }
  }

 private:
  template <int Outputs>
  static KS_INLINE void multiply(int half, float32 factor, Vec<float32, 4> (&outputs)[Outputs]) {
    KS_UNROLL
    for (int j = 0; j < 2 * Outputs; ++j) outputs[j / 2].regs[2 * half + j % 2] *= factor;
  }
};

// Joins the softmaxes of a block's warps, which have the same queries and other keys, into the
// first warp's. The others leave theirs in `shared`, and get false.
template <int Warps, int Outputs>
KS_INLINE bool join_warps(char* shared, Exponential weight, RunningSoftmax& softmax,
                          Vec<float32, 4> (&outputs)[Outputs]) {
  const auto place = [&](int warp, int packet) KS_LAMBDA {
    return reinterpret_cast<float32*>(shared) +
           (((warp - 1) * (Outputs + 1) + packet) * kWarp + threadIdx.x % kWarp) * 4;
  };
  const int own = threadIdx.x / kWarp;
  if (own > 0) {
    const Vec<float32, 4> state{
        {softmax.base[0], softmax.base[1], softmax.total[0], softmax.total[1]}};
    KS_UNROLL
    for (int j = 0; j <= Outputs; ++j)
      store_shared(shared_address(place(own, j)), j < Outputs ? outputs[j % Outputs] : state);
  }
  __syncthreads();  // Every warp's softmax.
  if (own > 0) return false;
#pragma unroll 1
  for (int warp = 1; warp < Warps; ++warp) {
    const auto state = load<4, 16>(place(warp, Outputs));
    Vec<float32, 4> shares;
    KS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float32 base = state.regs[half];
      const float32 share =
          weight(base - softmax.rebase(weight, half, fmaxf(base, softmax.base[half]), outputs));
      softmax.total[half] += share * state.regs[2 + half];
      shares.regs[2 * half] = shares.regs[2 * half + 1] = share;
    }
    KS_UNROLL
    for (int j = 0; j < Outputs; ++j)
      outputs[j] = fma(load<4, 16>(place(warp, j)), shares, outputs[j]);
  }
  __syncwarp();
  return true;
}

}  // namespace ks
