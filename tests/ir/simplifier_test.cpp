// What the index simplifier must see through, since kernels would otherwise divide or gather.

#include <gtest/gtest.h>

#include <ostream>

#include "codegen/ir/shape.h"

namespace ks {

// NOLINTNEXTLINE(readability-identifier-naming)
void PrintTo(const Expr& e, std::ostream* out) { *out << e.to_string(); }

namespace {

const Expr kN = Expr::dim(0, {0, 4096});
const Expr kM = Expr::dim(1, {1, 512});
const Expr kK = Expr::dim(2, {0, 64});

TEST(Simplifier, UndoesAReshape) {
  const std::vector<std::pair<Shape, Shape>> pairs = {
      {{6, 4}, {8, 3}},
      {{kN, kM}, {kN * kM}},
      {{kN, kM}, {kM, kN}},
      {{kN, kM, kK}, {kN * kM * kK}},
      {{kN, kM, kK}, {kN * kM, kK}},
      {{kN, 12, 64}, {kN, 768}},
      {{kN, 1, kM, 8}, {kN * kM, 2, 1, 4}},
      {{kN * 3, 8}, {kN * 8, 3}},
      {{2, 3, 5, 7}, {7, 5, 3, 2}},
  };
  for (const auto& pair : pairs) {
    for (const auto& [from, to] : {pair, {pair.second, pair.first}}) {
      const Index there = reshape_index(axes_of(from), from, to);
      EXPECT_EQ(flatten(there, to), flatten(axes_of(from), from));
      EXPECT_EQ(reshape_index(there, to, from), axes_of(from));
    }
  }
}

TEST(Simplifier, SplitsAPacketIntoQuotientAndLane) {
  const Expr q = Expr::variable(AtomKind::Loop, 0, kN);
  const Expr lane = Expr::variable(AtomKind::Lane, 0, 16);
  const Expr i = 16 * q + lane;
  EXPECT_EQ(floor_div(i, 16), q);
  EXPECT_EQ(mod(i, 16), lane);
  EXPECT_EQ(floor_div(i, 2), 8 * q + floor_div(lane, 2));
  EXPECT_EQ(mod(i, 2), mod(lane, 2));
  EXPECT_EQ(floor_div(i, 128), floor_div(q, 8));
  EXPECT_EQ(mod(i, 128), 16 * mod(q, 8) + lane);
  EXPECT_EQ(floor_div(i, 16 * kM), floor_div(q, kM));
  EXPECT_EQ(mod(i, 16 * kM), 16 * mod(q, kM) + lane);
  // Bit 3i + 1 of a stream of 3-bit fields.
  EXPECT_EQ(floor_div(3 * i + 1, 8), 6 * q + floor_div(3 * lane + 1, 8));
  EXPECT_FALSE(mod(3 * i + 1, 8).uses(AtomKind::Loop));
}

TEST(Simplifier, SeesWhichGroupInterleavedLanesAreIn) {
  const Expr q = Expr::variable(AtomKind::Loop, 0, kN);
  const Expr lane = Expr::variable(AtomKind::Lane, 0, 64);
  const Expr i = 64 * q + mod(lane, 32) * 2 + floor_div(lane, 32);
  EXPECT_EQ(floor_div(i, 64), q);
  EXPECT_EQ(floor_div(i, 128), floor_div(q, 2));
  // One step either way, and the first or the last lane is in another group.
  EXPECT_TRUE(floor_div(i + 1, 64).uses(AtomKind::Lane));
  EXPECT_TRUE(floor_div(i - 1, 64).uses(AtomKind::Lane));
}

TEST(Simplifier, FoldsNestedDivisions) {
  const Expr i = Expr::axis(0, kN * kM);
  EXPECT_EQ(floor_div(floor_div(i, 4), 8), floor_div(i, 32));
  EXPECT_EQ(mod(mod(i, 32), 8), mod(i, 8));
  EXPECT_EQ(floor_div(i, kM) * kM + mod(i, kM), i);
  EXPECT_EQ(mod(floor_div(i, 4), 8) * 4 + mod(i, 4), mod(i, 32));
  EXPECT_EQ(mod(i, kN * kM), i);
  EXPECT_EQ(floor_div(kN * kM * 6, kM * 2), kN * 3);
  EXPECT_EQ(ceil_div(kN * 8, 8), kN);
}

TEST(Simplifier, DecidesComparisonsOfSymbolicSizes) {
  const Expr i = Expr::axis(0, kN);
  const Expr j = Expr::axis(1, kM);
  EXPECT_EQ(upper_bound(i * kM + j), kN * kM - 1);
  EXPECT_EQ(lower_bound(kN - 1 - i), 0);
  EXPECT_EQ(min(i, kN), i);
  EXPECT_EQ(max(i - kN, 0), 0);
  EXPECT_TRUE(provably_at_most(min(kN, 7), kN));
  EXPECT_FALSE(provably_at_most(kN, kM));
  EXPECT_FALSE(provably_at_most(1, kN));
}

TEST(Simplifier, RejectsZeroDivisorsAndOverflow) {
  EXPECT_THROW(floor_div(kN, 0), std::invalid_argument);
  EXPECT_THROW(kN * (std::int64_t{1} << 40) * (std::int64_t{1} << 40), std::invalid_argument);
}

}  // namespace
}  // namespace ks
