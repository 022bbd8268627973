// Streams a tile's lines past the caches, wherever they start. A line is so short that plain stores
// at its ends would cost more than streaming saves. So the end of each waits for the next tile,
// which continues it, and the two leave as one cache line.
#pragma once

#include "cpu/vec.h"

namespace ks {

template <int Side, int ElementBytes>
class TileStreamWriter {
  static constexpr int kRoom = kCacheLine + Side * ElementBytes;

  // Bytes that start a cache line, and are bound for the places before `end`.
  struct Remnants {
    alignas(kCacheLine) uint8 bytes[Side][kCacheLine];
    uint8* end[Side] = {};

    KS_INLINE void spill(int line) {
      if (end[line] == nullptr) return;
      const int count = int(reinterpret_cast<uint64>(end[line]) % kCacheLine);
      store_first(end[line] - count, load<kCacheLine>(bytes[line]), count);
      end[line] = nullptr;
    }
  };

  // held[begin, end) is bound for the same places from `origin`, which starts a cache line.
  struct Run {
    uint8* held;
    uint8* origin = nullptr;
    int begin = 0, end = 0, line = 0;
  };

 public:
  // Apart from the rest, so that the rest can stay in registers.
  struct Buffer {
    alignas(kCacheLine) uint8 runs[2][kRoom + kCacheLine];
    Remnants remnants;
  };

  KS_INLINE explicit TileStreamWriter(Buffer& buffer)
      : remnants_(buffer.remnants), filling_{buffer.runs[0]}, settling_{buffer.runs[1]} {}
  TileStreamWriter(const TileStreamWriter&) = delete;
  KS_INLINE ~TileStreamWriter() {
    send(settling_, remnants_);
    send(filling_, remnants_);
    for (int line = 0; line < Side; ++line) remnants_.spill(line);
  }

  template <class At, class T, class V>
  KS_INLINE void write(const At& at, T* p, const V& v) {
    auto* const to = reinterpret_cast<uint8*>(p);
    if (to != filling_.origin + filling_.end || filling_.end + At::kLanes * sizeof(T) > kRoom)
      start_run(to, at.slot / Side);
    store(reinterpret_cast<T*>(filling_.held + filling_.end), v);
    filling_.end += (At::kWhole ? At::kWidth : at.count) * sizeof(T);
  }

 private:
  // A run is sent one run late, since it cannot be read back quickly until its stores have landed.
  KS_INLINE void start_run(uint8* to, int line) {
    send(settling_, remnants_);
    uint8* const held = settling_.held;
    const int skipped = int(reinterpret_cast<uint64>(to) % kCacheLine);
    settling_ = filling_;
    filling_ = {held, to - skipped, skipped, skipped, line};
    if (remnants_.end[line] == to) {
      store(held, load<kCacheLine>(remnants_.bytes[line]));
      remnants_.end[line] = nullptr;
      filling_.begin = 0;
    }
  }

  static KS_INLINE void send(const Run& run, Remnants& remnants) {
    int next = run.begin;
    if (next > 0) {
      store_first(run.origin + next, load<kCacheLine>(run.held + next),
                  (run.end < kCacheLine ? run.end : kCacheLine) - next);
      next = kCacheLine;
    }
    for (; next + kCacheLine <= run.end; next += kCacheLine)
      store_streaming(run.origin + next, load<kCacheLine>(run.held + next));
    if (next < run.end) {
      remnants.spill(run.line);
      store(remnants.bytes[run.line], load<kCacheLine>(run.held + next));
      remnants.end[run.line] = run.origin + run.end;
    }
  }

  Remnants& remnants_;
  Run filling_, settling_;
};

}  // namespace ks
