// The arithmetic behind a call's checks, against brute force.

#include <random>
#include <set>

#include "runtime/program/dim_solver.h"
#include "runtime/program/footprint.h"
#include "sandbox.h"

namespace ks::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<Dim> kDims = {{"n", 0, 8, 40}, {"m", 1, 5, 1 << 30}};
const Expr kN = Expr::dim(0, {0, 40});
const Expr kM = Expr::dim(1, {1, 1 << 30});

DimSolver solver_for(const std::vector<std::pair<Expr, std::int64_t>>& equations) {
  DimSolver solver(kDims);
  char place = 'A';
  for (const auto& [size, value] : equations) solver.equate(size, value, std::string(1, place++));
  return solver;
}

std::string refusal(const std::vector<std::pair<Expr, std::int64_t>>& equations) {
  return thrown<std::invalid_argument>([&] { solver_for(equations).solve(); });
}

TEST(DimSolver, SettlesADimExactlyWhenOneValueFits) {
  for (const Expr& size :
       {kN, kN * 2 + 1, 50 - kN, kN * kN, floor_div(kN, 8), mod(kN, 37), ceil_div(kN * 3, 2),
        min(kN, 9), kN + mod(kN, 4), max(kN * 2, 41 - kN)}) {
    for (std::int64_t value = -1; value <= 90; ++value) {
      std::vector<std::int64_t> fits;
      for (std::int64_t n = 0; n <= 40; ++n) {
        if (size.evaluate(DimValues{n}) == value) fits.push_back(n);
      }
      SCOPED_TRACE(size.to_string() + " = " + std::to_string(value));
      if (fits.size() == 1) {
        EXPECT_THAT(solver_for({{size, value}, {kM, 1}}).solve(), ElementsAre(fits[0], 1));
      } else {
        EXPECT_THAT(
            refusal({{size, value}, {kM, 1}}),
            HasSubstr(fits.empty() ? "dim 'n' has bounds [0, 40]" : "do not settle dim 'n'"));
      }
      if (!fits.empty()) {
        EXPECT_THAT(fits, testing::Contains(solver_for({{size, value}}).solve_or_opt()[0]));
      }
    }
  }
}

TEST(DimSolver, UsesEquationsTogetherInAnyOrder) {
  EXPECT_THAT(solver_for({{kN * kM + kN, 3'000'000}, {kN * 2, 6}}).solve(),
              ElementsAre(3, 999'999));
  EXPECT_THAT(solver_for({{mod(kM, 1000), 7}, {floor_div(kM, 1000), 55}, {kN, 0}}).solve(),
              ElementsAre(0, 55'007));
  EXPECT_THAT(solver_for({{kN * kM, 15}}).solve_or_opt(), ElementsAre(1, 15));
  EXPECT_THAT(solver_for({}).solve_or_opt(), ElementsAre(8, 5));
}

TEST(DimSolver, NamesBothSidesOfADisagreement) {
  EXPECT_EQ(refusal({{kN, 4}, {kN * 2, 7}}),
            "B is 7, but must be 2*n, where dim 'n' has bounds [0, 40] and is 4 by A");
  EXPECT_EQ(refusal({{16, 15}}), "A is 15, but must be 16");
  EXPECT_THAT(thrown<std::invalid_argument>([] { solver_for({}).set("k", 1); }),
              AllOf(HasSubstr("'k'"), HasSubstr("'n' 'm'")));
  EXPECT_EQ(thrown<std::invalid_argument>([] { solver_for({}).set("n", 41); }),
            "dim 'n' is 41, outside its bounds [0, 40]");
}

std::multiset<std::int64_t> bytes_of(const Footprint& footprint, std::int64_t start) {
  std::vector<std::int64_t> places = {start};
  const auto spread = [&](std::int64_t count, std::int64_t step) {
    std::vector<std::int64_t> more;
    for (const std::int64_t place : places) {
      for (std::int64_t i = 0; i < count; ++i) more.push_back(place + i * step);
    }
    places = more;
  };
  spread(footprint.element_bytes, 1);
  for (std::size_t axis = 0; axis < footprint.shape.size(); ++axis) {
    spread(footprint.shape[axis], footprint.strides[axis] * footprint.element_bytes);
  }
  return {places.begin(), places.end()};
}

TEST(Footprint, OverlapAgreesWithBruteForce) {
  std::mt19937 random(1);
  const auto any_footprint = [&] {
    Footprint footprint{.element_bytes = 1 << random() % 3};
    for (int axis = random() % 4; axis > 0; --axis) {
      footprint.shape.push_back(random() % 5);
      footprint.strides.push_back(random() % 12);
    }
    return footprint;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const Footprint a = any_footprint();
    const Footprint b = any_footprint();
    const std::int64_t distance = random() % 30;
    const std::multiset<std::int64_t> first = bytes_of(a, 0);
    const bool shared = std::ranges::any_of(
        bytes_of(b, distance), [&](std::int64_t byte) { return first.contains(byte); });
    ASSERT_EQ(may_overlap(a, b, distance), shared) << trial;
    ASSERT_EQ(a.bytes(), first.empty() ? 0 : *first.rbegin() + 1) << trial;
    ASSERT_TRUE(may_overlap_itself(a) || std::ranges::adjacent_find(first) == first.end()) << trial;
  }
}

TEST(Footprint, TellsLargeInterleavedViewsApart) {
  const Footprint half{2, {64, 100'000, 128}, {100'000 * 256, 256, 1}};
  EXPECT_FALSE(may_overlap(half, half, 256));
  EXPECT_TRUE(may_overlap(half, half, 254));
  EXPECT_FALSE(may_overlap_itself(half));
}

}  // namespace
}  // namespace ks::test
