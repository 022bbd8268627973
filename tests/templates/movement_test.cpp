// Loads, stores and everything that moves values between lanes.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "suite.h"

namespace ks::packet_test {
namespace {

constexpr std::array kOfEachSize = {kUint8, kFloat16, kFloat32, kInt64};

class Movement : public Suite {
 protected:
  // Lane i of the result comes from lane source(i).
  template <class F>
  void add_shuffle(const Type& type, int lanes, int out_lanes, F source) {
    std::vector<int> sources;
    std::string list;
    for (int i = 0; i < out_lanes; ++i) {
      sources.push_back(source(i));
      list += fmt::format("{}{}", i == 0 ? "" : ", ", sources.back());
    }
    add({.code = fmt::format("shuffle<{}>(c)", list),
         .in = type,
         .lanes = lanes,
         .out_lanes = out_lanes,
         .expected = [=](const Inputs& in, int i) -> std::optional<Value> {
           if (sources[i % out_lanes] < 0) return {};
           return in.c[i / out_lanes * lanes + sources[i % out_lanes]];
         }});
  }

  // `expected` is given the inputs, N, the packet and the lane.
  template <class F>
  void add_moves(const Type& type, const std::string& code, F expected, int n = 0) {
    if (n == 0) n = next_lanes(type.bytes);
    add({.code = code, .in = type, .lanes = n, .expected = [=](const Inputs& in, int i) {
           return expected(in, n, i / n, i % n);
         }});
  }
};

TEST_P(Movement, MemoryIsTouchedOnlyWhereAsked) {
  for (const Type& t : kOfEachSize) {
    const Value blank = untouched(t);
    const auto copy = [](auto& in, int n, int q, int i) { return in.a[q * n + i]; };
    add_moves(t, "store<sizeof(T)>(out, load<N, sizeof(T)>(pa + q * N));", copy);
    add_moves(t, "store_streaming<kAlign>(out, a); stream_fence();", copy);
    add_moves(t, "if (q + 1 < kCount / N) store_streaming<sizeof(T)>(out + 1, a);",
              [=](auto& in, int n, int q, int i) {
                const int from = q * n + i - 1;
                return from < 0 || from >= kCount - n ? blank : in.a[from];
              });
    for (const int n : {next_lanes(t.bytes), 16}) {
      add_moves(
          t, "store_first(out, a, q % (N + 4) - 2);",
          [=](auto& in, int, int q, int i) {
            return i < q % (n + 4) - 2 ? in.a[q * n + i] : blank;
          },
          n);
      // The lanes that are left out lie past the end of pa, and before the start of pb.
      add_moves(
          t,
          "const int last = q % (N + 1);"
          "store<kAlign>(out, load_lanes<N>(pa + kCount - last, q % 3 - 1, last));",
          [](auto& in, int lanes, int q, int i) {
            const int last = q % (lanes + 1);
            return i >= q % 3 - 1 && i < last ? in.a[kCount - last + i] : 0;
          },
          n);
    }
    add_moves(t,
              "const int first = q % (N + 2);"
              "store<kAlign>(out, load_lanes<N>(pb - first, first, N + 2 - q % 5));",
              [](auto& in, int n, int q, int i) {
                const int first = q % (n + 2);
                return i >= first && i < n + 2 - q % 5 ? in.b[i - first] : 0;
              });
    add_moves(t, "gather(pc + kCount - 1, neg(iota<int32, N>(q)))",
              [](auto& in, int, int q, int i) { return in.c[kCount - 1 - q - i]; });
    add_moves(
        t,
        "const auto at = iota<int64, N>(q % 9 - 4);"
        "store<kAlign>(out, gather(pb, at, le(Vec<int64, N>{}, at)));",
        [](auto& in, int, int q, int i) { return q % 9 - 4 + i < 0 ? 0 : in.b[q % 9 - 4 + i]; });
    add_moves(t,
              "const auto i = iota<int32, N>(0);"
              "scatter(out, div(i, splat<int32, N>(2)), c, lt(i, splat<int32, N>(q % (N + 1))));",
              [=](auto& in, int n, int q, int i) {
                const int last = std::min(2 * i + 1, q % (n + 1) - 1);
                return last < 2 * i ? blank : in.c[q * n + last];
              });
  }
  struct Prefix {
    Type type;
    int lanes, count, align;
  };
  for (const Prefix& p : {Prefix{kUint8, 4, 3, 1},
                          {kUint8, 8, 6, 2},
                          {kUint8, 8, 7, 1},
                          {kUint8, 16, 12, 4},
                          {kUint8, 16, 13, 1},
                          {kUint8, 32, 20, 4},
                          {kUint8, 32, 24, 8},
                          {kUint8, 64, 5, 1},
                          {kUint8, 64, 56, 8},
                          {kInt16, 2, 1, 2},
                          {kFloat16, 16, 11, 2},
                          {kFloat32, 4, 3, 4},
                          {kInt64, 8, 5, 8}}) {
    add_moves(
        p.type,
        fmt::format("load_prefix<N, {0}, {1}>(pa + kCount - {0} * (q + 1))", p.count, p.align),
        [p](auto& in, int, int q, int i) -> std::optional<Value> {
          if (i >= p.count) return {};
          return in.a[kCount - p.count * (q + 1) + i];
        },
        p.lanes);
  }
  // Wide pieces first, and narrower ones for the rest.
  add_moves(
      kUint8, "load_prefix<N, 31, 16>(pc + q * N)",
      [](auto& in, int n, int q, int i) {
        return i < 31 ? std::optional(in.c[q * n + i]) : std::nullopt;
      },
      32);
  check();
}

TEST_P(Movement, ShufflesPickAnyLanes) {
  for (const int bits : {1, 3, 4, 7}) {
    const int n = bits % 2 == 0 ? 64 : 32;
    const int packed = static_cast<int>(std::bit_ceil(unsigned(n * bits / 8)));
    add_shuffle(kUint8, packed, n, [=](int i) { return i * bits / 8; });
    add_shuffle(kUint8, n, packed, [=](int i) { return i * 8 / bits < n ? i * 8 / bits : -1; });
  }
  add_shuffle(kUint8, 128, 32, [](int i) { return 4 * i + 1; });
  add_shuffle(kUint8, 64, 64, [](int i) { return 63 - i; });
  add_shuffle(kFloat64, 8, 4, [](int i) { return i + i / 2; });  // g++ 12 gets this one wrong.
  std::mt19937 random(GetParam().seed);
  for (int k = 0; k < 4; ++k) {
    for (const Type& t : kOfEachSize) {
      const int n = next_lanes(t.bytes);
      const int m = next_lanes(t.bytes);
      add_shuffle(t, n, m, [&](int) { return random() % 8 == 0 ? -1 : int(random() % n); });
    }
  }
  check();
}

TEST_P(Movement, PacketsAreMadeAndTakenApart) {
  for (const Type& t : {kBool, kFloat8E5m2, kBfloat16, kFloat32, kFloat64}) {
    add_moves(t, "broadcast<N>(load<1, sizeof(T)>(pa + q))",
              [](auto& in, int, int q, int) { return in.a[q]; });
    add_moves(t, "store<kAlign>(out, generate<T, N>([&](int i) { return lane(a, N - 1 - i); }));",
              [](auto& in, int n, int q, int i) { return in.a[q * n + n - 1 - i]; });
    add_moves(t, "where(lt(iota<int16, N>(0), splat<int16, N>(q % N)), c, Vec<T, N>{})",
              [](auto& in, int n, int q, int i) { return i < q % n ? in.c[q * n + i] : 0; });
  }
  for (const Type& t : {kInt8, kInt16, kInt32, kInt64}) {
    add_moves(
        t, "vec_of<T>(-1, 2, 100, -128)",
        [](auto&, int, int, int i) { return std::array{-1, 2, 100, -128}[i]; }, 4);
    add_moves(t, "iota<T, N>(q)", [=](auto&, int, int q, int i) { return t.wrap(q + i); });
    add_moves(
        t,
        "const auto sum = reduce_lanes(c, [](auto x, auto y) KS_LAMBDA { return add(x, y); });"
        "store<kAlign>(out, broadcast<N>(sum));",
        [=](auto& in, int n, int q, int) {
          Integer sum = 0;
          for (int i = 0; i < n; ++i) sum += Integer(in.c[q * n + i]);
          return t.wrap(sum);
        });
    for (const Type& to : {kUint8, kFloat16, kFloat32, kFloat64}) {
      const int n = std::max(next_lanes(t.bytes), to.bytes / t.bytes);
      add({.code = "bitcast<Out>(c)",
           .in = t,
           .out = to,
           .lanes = n,
           .out_lanes = n * t.bytes / to.bytes,
           .expected = [=](const Inputs& in, int i) {
             std::array<std::byte, 8> word{};
             const int at = i * to.bytes;
             for (int k = 0; k < 8; k += t.bytes)
               t.write(in.c[(at / 8 * 8 + k) / t.bytes], &word[k]);
             return to.read(&word[at % 8]);
           }});
    }
  }
  check();
}

TEST_P(Movement, PacketsExchangeLanes) {
  for (const Type& t : kOfEachSize) {
    if (GetParam().is_cuda()) {
      add_moves(t, "shuffle_xor(c, 5)",
                [](auto& in, int n, int q, int i) { return in.c[(q ^ 5) * n + i]; });
      add_moves(t, "shuffle_up(c, 2)", [](auto& in, int n, int q, int i) {
        return in.c[(q % 32 < 2 ? q : q - 2) * n + i];
      });
      add_moves(t, "shuffle_from(c, 31)",
                [](auto& in, int n, int q, int i) { return in.c[(q | 31) * n + i]; });
      continue;
    }
    for (int n = 2; n <= 16 && n * t.bytes <= GetParam().packet_bytes; n *= 2) {
      add_moves(
          t,
          "Vec<T, N> rows[N];"
          "for (int i = 0; i < N; ++i) rows[i] = load<N, kAlign>(pc + (q / N * N + i) * N);"
          "transpose(rows);"
          "store<kAlign>(out, rows[q % N]);",
          [=](auto& in, int, int q, int i) { return in.c[(q / n * n + i) * n + q % n]; }, n);
    }
  }
  check();
}

KS_ON_EVERY_MACHINE(Movement);

}  // namespace
}  // namespace ks::packet_test
