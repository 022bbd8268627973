// The index simplifier against plain arithmetic, on seeded random expressions.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <random>

#include "codegen/ir/shape.h"

namespace ks {
namespace {

using Value = std::optional<std::int64_t>;  // None where a divisor that varies is not positive.

constexpr std::array<Range, 3> kDimBounds = {{{0, 4}, {1, 6}, {2, 9}}};
constexpr int kAxes = 3;

struct Point {
  DimValues dims;
  std::vector<std::int64_t> axes;

  std::int64_t operator()(const Expr& e) const {
    return e.evaluate([&](const Atom& v) { return (v.kind == AtomKind::Dim ? dims : axes)[v.id]; });
  }
};

// One expression, both simplified and as it was written.
struct Sample {
  Expr simplified;
  std::function<Value(const Point&)> plain;
  std::string text;
};

std::int64_t python_quotient(std::int64_t a, std::int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Sample constant(std::int64_t value) {
  return {value, [value](const Point&) { return value; }, std::to_string(value)};
}

Sample dim(int id) {
  return {Expr::dim(id, kDimBounds[id]), [id](const Point& at) { return at.dims[id]; },
          "d" + std::to_string(id)};
}

// `op` is one of + - * / %, or < for min and > for max.
Sample join(const Sample& a, char op, const Sample& b) {
  const Expr& x = a.simplified;
  const Expr& y = b.simplified;
  const bool constant_divisor = y.is_constant();
  const auto plain = [=, left = a.plain, right = b.plain](const Point& at) -> Value {
    const Value p = left(at);
    const Value q = right(at);
    if (!p || !q) return std::nullopt;
    if (op == '+' || op == '-') return op == '+' ? *p + *q : *p - *q;
    if (op == '<' || op == '>') return op == '<' ? std::min(*p, *q) : std::max(*p, *q);
    if (op == '*') return *p * *q;
    if (*q <= 0 && !constant_divisor) return std::nullopt;
    return op == '/' ? python_quotient(*p, *q) : *p - *q * python_quotient(*p, *q);
  };
  const std::string text = "(" + a.text + " " + op + " " + b.text + ")";
  // clang-format off
  switch (op) {
    case '+': return {x + y, plain, text};
    case '-': return {x - y, plain, text};
    case '*': return {x * y, plain, text};
    case '/': return {floor_div(x, y), plain, text};
    case '%': return {mod(x, y), plain, text};
    case '<': return {min(x, y), plain, text};
    default:  return {max(x, y), plain, text};
  }
  // clang-format on
}

class World {
 public:
  explicit World(std::uint64_t seed) : random_(seed) {
    for (int k = 0; k < kAxes; ++k) extents_.push_back(size());
  }

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % (high - low + 1));
  }

  Sample size() {
    Sample a = dim(between(0, 2));
    Sample k = constant(between(1, 8));
    // clang-format off
    switch (between(0, 9)) {
      case 0: case 1: return a;
      case 2:  return join(a, '*', k);
      case 3:  return join(a, '*', dim(between(0, 2)));
      case 4:  return join(a, "+/<>"[between(0, 3)], k);
      case 5:  return constant(1 << between(1, 5));
      default: return k;
    }
    // clang-format on
  }

  Sample axis(int id) {
    return {Expr::axis(id, extents_[id].simplified), [id](const Point& at) { return at.axes[id]; },
            "a" + std::to_string(id) + "<" + extents_[id].text};
  }

  Sample divisor() {
    if (between(0, 11) == 0) return constant(-between(1, 4));
    const Sample chosen = between(0, 1) == 0 ? size() : extents_[between(0, kAxes - 1)];
    return chosen.simplified == 0 ? constant(2) : chosen;
  }

  Sample expression(int depth) {
    if (depth == 0) {
      const std::int64_t kind = between(0, 5);
      return kind == 0 ? constant(between(-9, 9)) : kind == 1 ? size() : axis(between(0, 2));
    }
    const Sample a = expression(depth - 1);
    const auto other = [&] { return expression(between(0, depth - 1)); };
    // clang-format off
    switch (between(0, 9)) {
      case 0:  return join(a, "+-"[between(0, 1)], other());
      case 1:  return join(a, "<>*"[between(0, 2)], other());
      case 2:  return join(a, '*', divisor());
      case 3: case 4: return join(a, '/', divisor());
      case 5: case 6: return join(a, '%', divisor());
      case 7:  return digits(a);
      default: return flattened(a);
    }
    // clang-format on
  }

  Sample within_extent(int id) {
    const Sample& extent = extents_[id];
    if (extent.simplified == 0 || between(0, 2) == 0) return axis(id);
    if (between(0, 1) == 0) return join(expression(1), '%', extent);
    return join(join(extent, '-', constant(1)), '-', axis(id));
  }

  // None if the dims leave an axis empty. Extremes are likely, since bounds fail there.
  std::optional<Point> point() {
    const auto draw = [&](std::int64_t low, std::int64_t high) {
      const std::int64_t kind = between(0, 3);
      return kind == 0 ? low : kind == 1 ? high : between(low, high);
    };
    Point at;
    for (const Range bounds : kDimBounds) at.dims.push_back(draw(bounds.min, bounds.max));
    for (const Sample& extent : extents_) {
      const std::int64_t count = *extent.plain(at);
      if (count == 0) return std::nullopt;
      at.axes.push_back(draw(0, count - 1));
    }
    return at;
  }

 private:
  Sample flattened(const Sample& outer) {
    const int inner = between(0, kAxes - 1);
    return join(join(outer, '*', extents_[inner]), '+', axis(inner));
  }

  // x % m + m * (x // m % n), or something that only looks like it.
  Sample digits(const Sample& x) {
    const Sample m = divisor();
    Sample high = join(x, '/', between(0, 3) == 0 ? divisor() : m);
    if (between(0, 1) == 0) high = join(high, '%', divisor());
    return join(join(x, '%', m), '+', join(high, '*', m));
  }

  std::mt19937_64 random_;
  std::vector<Sample> extents_;
};

constexpr int kSeeds = 3000;
constexpr int kPoints = 24;

// Calls `check` with the plain value of `sample`, at points where it has one.
void at_many_points(World& world, const Sample& sample,
                    const std::function<void(const Point&, std::int64_t)>& check) {
  for (int i = 0; i < kPoints && !testing::Test::HasFailure(); ++i) {
    const std::optional<Point> at = world.point();
    const Value value = at ? sample.plain(*at) : std::nullopt;
    if (!value) continue;
    check(*at, *value);
    if (testing::Test::HasFailure()) {
      ADD_FAILURE() << sample.text << "\n  became " << sample.simplified.to_string()
                    << "\n  at dims " << testing::PrintToString(at->dims) << " and axes "
                    << testing::PrintToString(at->axes);
    }
  }
}

TEST(Simplifier, KeepsValuesAndStatesTrueBounds) {
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    World world(seed);
    const Sample sample = world.expression(1 + seed % 4);
    const Expr& e = sample.simplified;
    const Expr low = lower_bound(e);
    const Expr high = upper_bound(e);
    EXPECT_TRUE(low.is_size() && high.is_size()) << sample.text;
    at_many_points(world, sample, [&](const Point& at, std::int64_t value) {
      EXPECT_EQ(at(e), value);
      EXPECT_LE(e.range().min, value);
      EXPECT_GE(e.range().max, value);
      EXPECT_LE(at(low), value) << low.to_string();
      EXPECT_GE(at(high), value) << high.to_string();
    });
  }
}

TEST(Simplifier, ProvesOnlyWhatIsTrue) {
  int proofs = 0;
  for (int seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    World world(seed);
    const Sample a = world.expression(seed % 3);
    const Sample b = seed % 2 == 0 ? world.divisor() : world.expression(seed / 2 % 3);
    if (!provably_at_most(a.simplified, b.simplified)) continue;
    ++proofs;
    at_many_points(world, join(b, '-', a),
                   [](const Point&, std::int64_t gap) { EXPECT_GE(gap, 0); });
  }
  EXPECT_GT(proofs, kSeeds / 10);
}

TEST(Simplifier, SubstitutesIndicesForAxes) {
  for (int seed = 0; seed < kSeeds / 2 && !HasFailure(); ++seed) {
    World world(seed);
    const Sample outer = world.expression(1 + seed % 3);
    std::vector<Sample> inner;
    Index index;
    for (int k = 0; k < kAxes; ++k) {
      inner.push_back(world.within_extent(k));
      index.push_back(inner.back().simplified);
    }
    const auto plain = [&](const Point& at) -> Value {
      Point moved{at.dims};
      for (const Sample& position : inner) {
        const Value value = position.plain(at);
        if (!value) return std::nullopt;
        moved.axes.push_back(*value);
      }
      return outer.plain(moved);
    };
    const Sample composed{at_index(outer.simplified, index), plain, outer.text};
    at_many_points(world, composed, [&](const Point& at, std::int64_t value) {
      EXPECT_EQ(at(composed.simplified), value);
    });
  }
}

TEST(Simplifier, SubstitutesValuesForDims) {
  for (int seed = 0; seed < kSeeds / 4 && !HasFailure(); ++seed) {
    World world(seed);
    const Sample sample = world.expression(1 + seed % 3);
    const int fixed = seed % 3;
    at_many_points(world, sample, [&](const Point& at, std::int64_t value) {
      const Expr e = sample.simplified.substitute([&](const Atom& v) -> std::optional<Expr> {
        if (v.kind == AtomKind::Dim && v.id == fixed) return at.dims[fixed];
        return std::nullopt;
      });
      EXPECT_EQ(at(e), value) << e.to_string();
    });
  }
}

// A shape whose sizes are products of runs of `factors`, in a random order.
Shape regrouped(World& world, std::vector<Expr> factors) {
  Shape shape;
  while (!factors.empty()) {
    const auto next =
        factors.begin() + world.between(0, 1) * world.between(0, std::ssize(factors) - 1);
    if (shape.empty() || world.between(0, 1) == 0) shape.emplace_back(1);
    shape.back() = shape.back() * *next;
    factors.erase(next);
  }
  return shape;
}

TEST(Simplifier, ReshapesKeepRowMajorOrder) {
  for (int seed = 0; seed < kSeeds / 2; ++seed) {
    World world(seed);
    std::vector<Expr> factors;
    for (int k = 0; k < 2 + seed % 3; ++k) factors.push_back(world.size().simplified);
    const Shape from = regrouped(world, factors);
    const Shape to = regrouped(world, factors);
    const Index index = reshape_index(axes_of(from), from, to);
    ASSERT_EQ(index.size(), to.size());

    for (int i = 0; i < kPoints; ++i) {
      Point at;
      for (const Range bounds : kDimBounds)
        at.dims.push_back(world.between(bounds.min, bounds.max));
      if (at(element_count(from)) == 0) continue;
      std::int64_t position = 0;
      for (const Expr& size : from) {
        at.axes.push_back(world.between(0, at(size) - 1));
        position = position * at(size) + at.axes.back();
      }
      for (std::size_t k = to.size(); k-- > 0; position /= at(to[k])) {
        ASSERT_EQ(at(index[k]), position % at(to[k])) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace ks
