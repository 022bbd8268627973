// What CUDA's schedules of matrix products share.
#pragma once

#include "cuda/schedule/kernel.h"

#include "common/schedule/product.h"

namespace ks {

template <class T, int N, int... I>
KS_INLINE void add_products(Operand<T, N, I...> a, const Vec<T, N>& b, T& sum) {
  using One = Vec<T, 1>;
  ((sum = multiply_add(One{{a.regs[I]}}, One{{b.regs[I]}}, One{{sum}}).regs[0]), ...);
}

// Where a block's sums go. If several blocks share K, their sums meet in scratch memory,
// and a second launch adds them in a fixed order.
template <class Config, class T, int Width, bool Tail, class Results>
class SplitKEpilogue {
  static constexpr int kAlign = Width * sizeof(T) < 16 ? Width * sizeof(T) : 16;

 public:
  const Extents& extents;
  void* scratch;
  const Results& results;

  // The packet must start within the results.
  KS_INLINE void give(int split, Index batch, Index row, Index packet,
                      const Vec<T, Width>& sum) const {
    if constexpr (Config::kSplits == 1) {
      finish(batch, row, packet, sum);
    } else {
      store<kAlign>(partial(split, (batch * extents.rows + row) * packets() + packet), sum);
    }
  }

  KS_INLINE void add_splits(Tasks tasks) const {
    const Index item = Index(tasks.block) * Config::kBlock + tasks.thread;
    if (item >= items()) return;
    Vec<T, Width> total{};
    KS_UNROLL
    for (int split = 0; split < Config::kSplits; ++split)
      total = add(total, load<Width, kAlign>(partial(split, item)));
    const Index line = quotient(item, packets());
    finish(quotient(line, extents.rows), residue(line, extents.rows), residue(item, packets()),
           total);
  }

 private:
  KS_INLINE Index packets() const { return ceil_quotient(extents.columns, Width); }
  KS_INLINE Index items() const { return extents.batches * extents.rows * packets(); }

  KS_INLINE T* partial(int split, Index item) const {
    return static_cast<T*>(scratch) + (split * items() + item) * Width;
  }

  KS_INLINE void finish(Index batch, Index row, Index packet, const Vec<T, Width>& total) const {
    results(packet_at<Width, Tail>(batch, row, packet, extents.columns), total);
  }
};

}  // namespace ks
