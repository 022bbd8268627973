// Windows of an odd size, such as the 6 bytes that hold 16 fields of 3 bits. A thread on its own
// would need several narrow loads, and each would touch all of the warp's sectors again.
#pragma once

#include "cuda/schedule/kernel.h"

namespace ks {

// A whole packet in a warp whose threads are all here, and whose odd windows lie end to end from an
// address that is aligned to 16 bytes.
template <int Width>
struct CoalescedPacket : Packet<Width, true> {};

// Word i of the result is word (i + count) % N.
template <int Step = 1, int N, int... R>
KS_INLINE Vec<uint32, N> rotate_words(Operand<uint32, N, R...> v, unsigned count) {
  if constexpr (Step == N) {
    return v;
  } else {
    const bool moves = (count & Step) != 0;
    return rotate_words<2 * Step>(Vec<uint32, N>{{(moves ? v.regs[(R + Step) % N] : v.regs[R])...}},
                                  count);
  }
}

// The N words from byte `offset` of the warp's packets, taken end to end. The last may lack bytes.
template <int N, int... R>
KS_INLINE Vec<uint32, N> deal(Operand<uint32, N, R...> v, unsigned offset) {
  // Of N consecutive words, each is in another register, so one shuffle a register brings them all.
  const unsigned first = offset / 4;
  const Vec<uint32, N> dealt{{__shfl_sync(0xffffffff, v.regs[R], (first + N - 1 - R) / N)...}};
  const Vec<uint32, N> words = rotate_words(dealt, first);
  return {{__funnelshift_r(words.regs[R], words.regs[(R + 1) % N], 8 * offset)...}};
}

// The warp reads all its windows with one wide load, and deals them out.
template <int Count, int Align, int Width, class T>
KS_INLINE auto read_window(const CoalescedPacket<Width>& at, const T* p, Index first, Index size) {
  using Window = decltype(read_window<Count, Align>(at.as_whole(), p, first, size));
  if constexpr (Count == lanes_for(Count)) {
    return read_window<Count, Align>(at.as_whole(), p, first, size);
  } else {
    constexpr unsigned kBytes = Count * sizeof(T);
    constexpr unsigned kMostSkipped = kBytes % 2 == 1 ? 3 : kBytes % 4;
    constexpr int kWords = lanes_for((kMostSkipped + kBytes + 3) / 4);
    static_assert(kWords <= 4);
    const Index thread = threadIdx.x % kWarp;
    const Index loader = least(thread, kWarp * kBytes / (4 * kWords) - 1);
    const auto* const words = reinterpret_cast<const uint32*>(p + (first - thread * Count));
    const auto own = deal(load<kWords, 4 * kWords>(words + loader * kWords), thread * kBytes);
    return detail::from_words<T, Window::kLanes>(own, Registers<T, Window::kLanes>{});
  }
}

}  // namespace ks
