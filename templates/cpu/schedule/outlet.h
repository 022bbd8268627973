// Streams a run of stores past the caches, wherever it starts. The instruction needs alignment,
// which rows of an odd length lack, so such a run is gathered in L1 and leaves in whole lines.
#pragma once

#include "cpu/vec.h"

namespace ks {

template <int PacketBytes>
class Outlet {
 public:
  Outlet() = default;
  Outlet(const Outlet&) = delete;
  KS_INLINE ~Outlet() { restart(nullptr); }

  template <class At, class T, class V>
  KS_INLINE void write(const At& at, T* p, const V& v) {
    auto* const to = reinterpret_cast<uint8*>(p);
    if constexpr (At::kWhole && At::kWidth == At::kLanes) {
      if (begin_ == end_ && try_streaming(p, v)) return;
    }
    if (to != origin_ + end_) restart(to);
    store(reinterpret_cast<T*>(held_ + end_), v);
    end_ += (At::kWhole ? At::kWidth : at.count) * sizeof(T);
    if (end_ >= kBatch) send_whole_lines();
  }

 private:
  static constexpr int kBatch = 4 * kCacheLine;

  KS_INLINE void send_whole_lines() {
    if (begin_ > 0) send_part(kCacheLine);
    for (; begin_ + kCacheLine <= end_; begin_ += kCacheLine)
      store_streaming(origin_ + begin_, load<kCacheLine>(held_ + begin_));
    store(held_, load<kCacheLine>(held_ + begin_));
    origin_ += begin_;
    end_ -= begin_;
    begin_ = 0;
  }

  KS_INLINE void send_part(int64 end) {
    store_first(origin_ + begin_, load<kCacheLine>(held_ + begin_), int(end - begin_));
    begin_ = end;
  }

  __attribute__((noinline)) void restart(uint8* to) {
    if (end_ >= kCacheLine) send_whole_lines();
    send_part(end_);
    begin_ = end_ = reinterpret_cast<uint64>(to) % kCacheLine;
    origin_ = to - begin_;
  }

  // held_[begin_, end_) is bound for the same places from origin_, which starts a cache line.
  uint8* origin_ = nullptr;
  int64 begin_ = 0, end_ = 0;
  alignas(kCacheLine) uint8 held_[kBatch + PacketBytes + kCacheLine];
};

}  // namespace ks
