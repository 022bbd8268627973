// Streams a run of stores past the caches, wherever it starts. The instruction needs alignment,
// which rows of an odd length lack, so such a run passes through L1 and leaves in whole lines.
#pragma once

#include "cpu/vec.h"

namespace ks {

template <int PacketBytes>
class StreamWriter {
  // A line cannot be read back quickly until the stores that overlap it have landed.
  static constexpr int kLag = 256;
  static constexpr int kRoom = 4096;

 public:
  // Apart from the rest, so that the rest can stay in registers.
  struct Buffer {
    alignas(kCacheLine) uint8 bytes[kRoom + PacketBytes + kLag + 2 * kCacheLine];
  };

  KS_INLINE explicit StreamWriter(Buffer& buffer) : held_(buffer.bytes) {}
  StreamWriter(const StreamWriter&) = delete;
  KS_INLINE ~StreamWriter() { drain(held_, origin_, begin_, end_); }

  template <class At, class T, class V>
  KS_INLINE void write(const At& at, T* p, const V& v) {
    if constexpr (At::kWhole && At::kWidth == At::kLanes) {
      // Until something is held, which a tail or the first packet out of line brings about.
      if (begin_ == end_ && try_streaming(p, v)) return;
    }
    if (auto* const to = reinterpret_cast<uint8*>(p); __builtin_expect(to != origin_ + end_, 0)) {
      drain(held_, origin_, begin_, end_);
      begin_ = end_ = reinterpret_cast<uint64>(to) % kCacheLine;
      origin_ = to - begin_;
    }
    store(reinterpret_cast<T*>(held_ + end_), v);
    end_ += (At::kWhole ? At::kWidth : at.count) * sizeof(T);
    while (end_ - begin_ >= kLag + kCacheLine) begin_ = send_line(held_, origin_, begin_);
    if (__builtin_expect(begin_ >= kRoom, 0)) {
      for (int i = 0; i < kLag + kCacheLine; i += kCacheLine)
        store(held_ + i, load<kCacheLine>(held_ + begin_ + i));
      origin_ += begin_;
      end_ -= begin_;
      begin_ = 0;
    }
  }

 private:
  static KS_INLINE int64 send_line(const uint8* held, uint8* origin, int64 begin) {
    const auto line = load<kCacheLine>(held + begin);
    if (__builtin_expect(begin % kCacheLine == 0, 1)) {
      store_streaming(origin + begin, line);
    } else {
      store_first(origin + begin, line, int(-begin & (kCacheLine - 1)));
    }
    return (begin | (kCacheLine - 1)) + 1;
  }

  __attribute__((noinline)) static void drain(const uint8* held, uint8* origin, int64 begin,
                                              int64 end) {
    while ((begin | (kCacheLine - 1)) < end) begin = send_line(held, origin, begin);
    store_first(origin + begin, load<kCacheLine>(held + begin), int(end - begin));
  }

  // held_[begin_, end_) is bound for the same places from origin_, which starts a cache line.
  uint8* const held_;
  uint8* origin_ = nullptr;
  int64 begin_ = 0, end_ = 0;
};

}  // namespace ks
