// The bounds must hold all that a correct kernel may give, and little else.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "codegen/reference/accumulators.h"
#include "codegen/reference/image.h"
#include "sketch.h"

namespace ks::test {
namespace {

using enum DType;
using reference::Element;
using reference::Interval;
using reference::Rank;
using reference::Ranking;
using Values = std::vector<double>;

// Random intervals, mostly around the values where ops change their behaviour.
class Intervals {
 public:
  explicit Intervals(DType dtype) : ranking_(dtype) {}

  Interval draw() {
    static const Values kCentres = {0, 0,   1,    -1,   2,     -3,   0.5,   M_PI_2, M_PI,
                                    7, 127, -128, 1e30, 1e-30, 3e38, -3e38, kInf,   -kInf};
    const double centre = kCentres[random_() % kCentres.size()];
    const Rank middle = ranking_.rank(Scalar::from_real(ranking_.dtype(), centre).bits());
    if (random_() % 3 == 0) return {.low = middle, .high = middle};
    return {.low = moved(middle, -1),
            .high = moved(middle, 1),
            .nan = ranking_.floating() && random_() % 8 == 0};
  }

  std::uint64_t pick(const Interval& interval) {
    if (interval.nan && random_() % 8 == 0) return ranking_.nan_bits();
    const std::uint64_t span = static_cast<std::uint64_t>(interval.high) - interval.low;
    const std::uint64_t step = random_() % 4 == 0 ? random_() % 2 * span : random_() % (span + 1);
    return ranking_.bits(static_cast<Rank>(interval.low + step));
  }

  std::mt19937_64& random() { return random_; }

 private:
  Rank moved(Rank rank, int direction) {
    const int bits = random_() % 2 == 0 ? 3 : random_() % (8 * ranking_.bytes() - 2);
    const __int128_t to = rank + __int128_t{direction} * (random_() % (std::uint64_t{1} << bits));
    return static_cast<Rank>(std::clamp<__int128_t>(to, ranking_.lowest(), ranking_.highest()));
  }

  Ranking ranking_;
  std::mt19937_64 random_;
};

bool holds(const Interval& bound, DType dtype, std::uint64_t bits) {
  const Interval value = Ranking(dtype).point(bits);
  return value.nan ? bound.nan : bound.contains(value.low);
}

void check_image(Op op, DType from, DType to) {
  reference::Image image(op, from, to);
  Intervals intervals(from);
  for (int round = 0; round < 300; ++round) {
    const reference::Image::Operands operands = {intervals.draw(), intervals.draw(),
                                                 intervals.draw()};
    std::vector<Scalar> point(info(op).arity);
    const auto result = [&] {
      for (std::size_t k = 0; k < point.size(); ++k) {
        point[k] = Scalar::from_bits(from, intervals.pick(operands[k]));
      }
      return evaluate(op, to, point).bits();
    };
    const Interval bound = image.of(operands, result());
    for (int i = 0; i < 12; ++i) {
      ASSERT_TRUE(holds(bound, to, result()))
          << info(op).name << " from " << name_of(from) << " to " << name_of(to) << " at "
          << point.front().real() << ", " << point.back().real();
    }
  }
}

TEST(Bounds, HoldEveryOpOverItsOperandsIntervals) {
  for (const DType dtype : {UInt8, Int32, UInt64, Int64, Float32, Float64}) {
    for (const OpInfo& entry : kOps) {
      if (!is_a(dtype, entry.categories)) continue;
      if (entry.typing == Typing::Same) check_image(entry.op, dtype, dtype);
      if (entry.typing == Typing::Compare) check_image(entry.op, dtype, Bool);
    }
    for (const DType to : {Bool, Int8, UInt32, Int64, Float16, Float32}) {
      check_image(Op::Cast, dtype, to);
    }
  }
  check_image(Op::Bitcast, Float32, Int32);
  check_image(Op::Bitcast, UInt16, Float16);
}

template <class Accumulator>
void check_orders(Op op, DType dtype, const Accumulator& empty) {
  Intervals intervals(dtype);
  for (int round = 0; round < 3000; ++round) {
    std::vector<Interval> terms(1 + round % 5);
    Accumulator accumulator = empty;
    for (Interval& term : terms) {
      term = intervals.draw();
      accumulator.add({intervals.pick(term), term});
    }
    const Element result = accumulator.result();
    ASSERT_TRUE(holds(result.interval, dtype, result.bits));
    for (int i = 0; i < 6; ++i) {
      std::vector<Scalar> pending = {identity_of(op, dtype)};
      for (const Interval& term : terms) {
        pending.push_back(Scalar::from_bits(dtype, intervals.pick(term)));
      }
      const std::vector<Scalar> picked = pending;
      for (; pending.size() > 1; pending.pop_back()) {
        std::shuffle(pending.begin(), pending.end(), intervals.random());
        pending[pending.size() - 2] = evaluate(op, dtype, std::span(pending).last(2));
      }
      if (holds(result.interval, dtype, pending[0].bits())) continue;
      Values values;
      for (const Scalar term : picked) values.push_back(term.real());
      FAIL() << info(op).name << testing::PrintToString(values) << " gave " << pending[0].real();
    }
  }
}

TEST(Bounds, HoldReductionsInAnyOrder) {
  for (const DType dtype : {Int8, Int64, Float32, Float64}) {
    const Ranking ranking(dtype);
    for (const Op op : {Op::Minimum, Op::Maximum}) {
      check_orders(op, dtype, reference::Extremum(ranking, op));
    }
    if (is_integer(dtype)) {
      check_orders(Op::Add, dtype, reference::IntegerFold(ranking, Op::Add));
      check_orders(Op::Mul, dtype, reference::IntegerFold(ranking, Op::Mul));
    } else {
      check_orders(Op::Add, dtype, reference::FloatSum(ranking, reference::Order::Blocked));
      check_orders(Op::Mul, dtype, reference::FloatProduct(ranking));
    }
  }
}

TEST(Bounds, AreAbsentWhereNothingRounds) {
  Sketch s;
  const NodeId x = s.given(reals(Float32, {0, 3, -7, 12}));
  const NodeId infinite = s.given(reals(Float32, {0, -kInf, kNaN}));
  for (const NodeId node :
       {s.make.map(Op::Div, {s.like(x, 1), x}), s.make.reduce(Op::Add, x, {0}),
        s.make.scan(Op::Mul, x, 0), s.make.map(Op::Pow, {s.like(x, 2), x}),
        s.make.map(Op::Maximum, {x, s.like(x, 0)}), s.make.map(Op::Exp, {infinite})}) {
    EXPECT_TRUE(s.estimate(node).is_exact()) << "node " << node;
  }
}

TEST(Bounds, FollowTheToleranceTable) {
  Sketch s;
  const NodeId y = s.make.map(Op::Exp, {s.given(reals(Float32, {1}))});
  const double step = 0x1p-22;
  EXPECT_TRUE(s.allows(y, {M_E + info(Op::Exp).ulps * step}));
  EXPECT_FALSE(s.allows(y, {M_E + (info(Op::Exp).ulps + 1) * step}));
  EXPECT_FALSE(s.allows(y, {kNaN}));
  EXPECT_TRUE(s.estimate(s.make.cast(y, Float16)).is_exact());
}

TEST(Bounds, FreeOnlyTheSignOfATieBetweenZeros) {
  Sketch s;
  const NodeId x = s.given(reals(Float32, {-0.0, 0.0}));
  const NodeId relu = s.make.map(Op::Maximum, {x, s.like(x, 0)});
  EXPECT_TRUE(s.allows(relu, {-0.0, 0.0}));
  EXPECT_TRUE(s.allows(relu, {0.0, 0.0}));
  EXPECT_FALSE(s.allows(relu, {0.0, -0.0}));
}

TEST(Bounds, AcceptBlockedSumsAndRejectLongChains) {
  constexpr int kTerms = 1 << 24;
  Sketch s;
  const auto expected = s.estimate(
      s.make.reduce(Op::Add, s.make.fill(Scalar::from_real(Float32, 0.1), {kTerms}), {0}));
  const auto chain = [](float term, int length) {
    float sum = 0;
    for (int i = 0; i < length; ++i) sum += term;
    return sum;
  };
  const auto passes = [&](int block) {
    return !mismatch(reals(Float32, {chain(chain(0.1F, block), kTerms / block)}), expected);
  };
  EXPECT_TRUE(passes(1024));
  EXPECT_TRUE(passes(4096));
  EXPECT_FALSE(passes(kTerms / 16));
}

TEST(Bounds, StayTightThroughASoftmax) {
  Sketch s;
  const NodeId x = s.make.map(Op::Tanh, {s.given(reals(Float32, {-1, 0.25, 2}))});
  const NodeId e = s.make.map(Op::Exp, {s.make.map(Op::Sub, {x, s.along_rows(Op::Maximum, x)})});
  const NodeId y = s.make.map(Op::Div, {e, s.along_rows(Op::Add, e)});
  // softmax(tanh([-1, 0.25, 2])), from float64.
  const Values softmax = {0.106928371, 0.292560652, 0.600510977};
  EXPECT_TRUE(s.allows(y, softmax));
  EXPECT_FALSE(s.allows(y, {softmax[0], softmax[1], softmax[2] * (1 + 4e-6)}));
}

TEST(Bounds, CarryDoubtAcrossAJump) {
  Sketch s;
  // The first logarithm is within an ulp of 1, and the second is far from an integer.
  const NodeId log = s.make.map(Op::Log, {s.given(reals(Float32, {M_E, 12}))});
  const NodeId index = s.make.cast(s.make.map(Op::Floor, {log}), Int64);
  const NodeId table = s.given(reals(Float32, {10, 20, 30}));
  const NodeId picked = s.gather(table, index);
  EXPECT_TRUE(s.allows(picked, {10, 30}));
  EXPECT_TRUE(s.allows(picked, {20, 30}));
  EXPECT_FALSE(s.allows(picked, {30, 30}));
  EXPECT_FALSE(s.allows(picked, {20, 20}));

  for (const Op op : {Op::Copy, Op::Add}) {
    const NodeId marks = s.scatter(op, s.like(table, 0), index, s.like(log, 1));
    EXPECT_TRUE(s.allows(marks, {1, 0, 1}));
    EXPECT_TRUE(s.allows(marks, {0, 1, 1}));
    EXPECT_FALSE(s.allows(marks, {0, 1, 0}));
  }
}

TEST(Bounds, KeepAClearArgmaxExact) {
  Sketch s;
  const auto argmax_of_exp = [&](const Values& values) {
    const NodeId x = s.make.map(Op::Exp, {s.given(reals(Float32, values))});
    const NodeId wins = s.make.map(Op::Eq, {x, s.along_rows(Op::Maximum, x)});
    const NodeId position = s.make.iota(Expr::axis(0, 3), {3});
    return s.make.reduce(Op::Minimum, s.make.map(Op::Where, {wins, position, s.like(position, 3)}),
                         {0});
  };
  const NodeId clear = argmax_of_exp({0.5, 0.7, 0.6});
  EXPECT_TRUE(s.estimate(clear).is_exact());
  EXPECT_EQ(s.values(clear), Values{1});

  const NodeId close = argmax_of_exp({0.1, 0.5, 0.5000001});
  EXPECT_TRUE(s.allows(close, {1}));
  EXPECT_TRUE(s.allows(close, {2}));
  EXPECT_FALSE(s.allows(close, {0}));
}

TEST(Bounds, LetAnAtomicSumFlushDenormals) {
  Sketch s;
  const NodeId base = s.given(reals(Float32, {1e-40, 1e-40}));
  const NodeId sum =
      s.scatter(Op::Add, base, s.given(integers(Int32, {0})), s.given(reals(Float32, {1e-40})));
  EXPECT_TRUE(s.allows(sum, {2e-40, 1e-40}));
  EXPECT_TRUE(s.allows(sum, {0, 1e-40}));
  EXPECT_FALSE(s.allows(sum, {0, 0}));
}

}  // namespace
}  // namespace ks::test
