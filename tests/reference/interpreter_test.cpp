// Each kind of node, against what the NumPy in the comments gives.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "codegen/reference/inputs.h"
#include "codegen/reference/strided.h"
#include "sketch.h"

namespace ks::test {
namespace {

using enum DType;
using Values = std::vector<double>;

HostTensor counting(DType dtype, std::vector<std::int64_t> shape) {
  Values values(HostTensor::zeros(dtype, shape).size());
  std::iota(values.begin(), values.end(), 0);
  return shaped(std::move(shape), reals(dtype, values));
}

std::string fault_of(const Sketch& s, NodeId node) {
  try {
    s.estimate(node);
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "none";
}

TEST(Interpreter, Views) {
  Sketch s;
  const NodeId x = s.given(counting(Int16, {2, 3}));
  const Expr i = Expr::axis(0, 3);
  const Expr j = Expr::axis(1, 2);
  const Expr k = Expr::axis(0, 6);
  // x.T, x.T[::-1], broadcast_to(x[1, :2], (3, 2)), x.T.ravel(), pad(x[1], (1, 2), "edge")
  EXPECT_EQ(s.values(s.make.view(x, {3, 2}, {j, i})), (Values{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(s.values(s.make.view(x, {3, 2}, {j, 2 - i})), (Values{2, 5, 1, 4, 0, 3}));
  EXPECT_EQ(s.values(s.make.view(x, {3, 2}, {1, j})), (Values{3, 4, 3, 4, 3, 4}));
  EXPECT_EQ(s.values(s.make.view(x, {6}, {mod(k, 2), floor_div(k, 2)})),
            (Values{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(s.values(s.make.view(x, {6}, {1, min(max(k - 1, 0), 2)})), (Values{3, 3, 4, 5, 5, 5}));
  // concatenate([x, x[:, :1]], 1)
  const NodeId column = s.make.view(x, {2, 1}, {Expr::axis(0, 2), 0});
  EXPECT_EQ(s.values(s.make.concat({x, column}, 1)), (Values{0, 1, 2, 0, 3, 4, 5, 3}));
}

TEST(Interpreter, ReductionsAndScans) {
  Sketch s;
  const NodeId x = s.given(counting(Float32, {2, 2, 3}));
  // x.sum((0, 2)), x.max(1), x.prod(2), x[0].cumsum(0) and so on
  EXPECT_EQ(s.values(s.make.reduce(Op::Add, x, {0, 2})), (Values{24, 42}));
  EXPECT_EQ(s.values(s.make.reduce(Op::Maximum, x, {1})), (Values{3, 4, 5, 9, 10, 11}));
  EXPECT_EQ(s.values(s.make.reduce(Op::Mul, x, {2})), (Values{0, 60, 336, 990}));
  EXPECT_EQ(s.values(s.make.scan(Op::Add, x, 1)), (Values{0, 1, 2, 3, 5, 7, 6, 7, 8, 15, 17, 19}));

  const NodeId bytes = s.given(integers(Int8, {100, -3, 100, -128}));
  EXPECT_EQ(s.values(s.make.scan(Op::Add, bytes, 0)), (Values{100, 97, -59, 69}));
  EXPECT_EQ(s.values(s.make.scan(Op::Mul, bytes, 0)), (Values{100, -44, -48, 0}));
  EXPECT_EQ(s.values(s.make.scan(Op::Minimum, bytes, 0)), (Values{100, -3, -3, -128}));
}

TEST(Interpreter, GathersAndScatters) {
  Sketch s;
  const NodeId x = s.given(integers(Int32, {10, 20, 30, 40}));
  const NodeId at = s.given(integers(Int64, {3, 0, 3}));
  const NodeId v = s.given(integers(Int32, {1, 2, 50}));
  // x[at], add.at(x, at, v), minimum.at(x, at, v)
  EXPECT_EQ(s.values(s.gather(x, at)), (Values{40, 10, 40}));
  EXPECT_EQ(s.values(s.scatter(Op::Add, x, at, v)), (Values{12, 20, 30, 91}));
  EXPECT_EQ(s.values(s.scatter(Op::Minimum, x, at, v)), (Values{2, 20, 30, 1}));

  const NodeId copied = s.scatter(Op::Copy, x, at, v);
  EXPECT_TRUE(s.allows(copied, {2, 20, 30, 1}));
  EXPECT_TRUE(s.allows(copied, {2, 20, 30, 50}));
  EXPECT_FALSE(s.allows(copied, {10, 20, 30, 50}));
}

TEST(Interpreter, FollowsDimsDownToZero) {
  Sketch s;
  const Expr n = Expr::dim(0, {0, 9});
  const NodeId odd = s.make.iota(2 * Expr::axis(0, n) + 1, {n});
  const NodeId square = s.make.reduce(Op::Add, odd, {0});
  for (const int size : {0, 1, 9}) {
    s.dims = {size};
    EXPECT_EQ(s.values(square), Values{1.0 * size * size});
  }
}

TEST(Interpreter, NamesTheOriginOfAFault) {
  Sketch s;
  s.graph.origins = {{"ops[4]", "embedding", "rows"}};
  const NodeId x = s.given(integers(Int32, {5, 0}));
  const NodeId missing = s.make.input(Int32, {2});
  s.graph.inputs = {{.name = "bias", .node = missing}};
  s.make.set_origin(0);
  EXPECT_EQ(fault_of(s, s.gather(x, x)),
            "ops[4] (embedding, giving 'rows'): index 5 is out of range for size 2");
  EXPECT_EQ(fault_of(s, s.make.map(Op::Fmod, {x, x})),
            "ops[4] (embedding, giving 'rows'): integer division by zero");
  EXPECT_EQ(fault_of(s, missing), "input 'bias': no value was given");
  s.known[missing] = integers(Int32, {1});
  EXPECT_EQ(fault_of(s, missing), "input 'bias': given 1 elements of int32, but it has 2 of int32");
}

TEST(Interpreter, StartsFromAnyKnownNodeAndLeavesSharedValuesAlone) {
  Sketch s;
  const NodeId middle = s.make.map(Op::Neg, {s.make.input(Int32, {2})});
  const NodeId end = s.make.map(Op::Abs, {middle});
  s.known[middle] = integers(Int32, {-1, 2});
  const auto results = reference::interpret(s.graph, {}, s.known, std::vector{end, middle, end});
  EXPECT_EQ(reals_of(results[0].value), (Values{1, 2}));
  EXPECT_EQ(reals_of(results[1].value), (Values{-1, 2}));
  EXPECT_EQ(results[2].value, results[0].value);
}

TEST(Interpreter, RunsADeepChain) {
  Sketch s;
  NodeId x = s.given(integers(Int32, {0}));
  const NodeId one = s.like(x, 1);
  for (int i = 0; i < 20000; ++i) x = s.make.map(Op::Add, {x, one});
  EXPECT_EQ(s.values(x), Values{20000});
}

TEST(Mismatch, NamesTheFirstAndCountsAll) {
  const reference::Estimate expected{shaped({2, 2}, reals(Float16, {kNaN, 1, 0.0, 2}))};
  EXPECT_EQ(mismatch(shaped({2, 2}, reals(Float16, {-kNaN, 1, 0.0, 2})), expected), std::nullopt);
  EXPECT_EQ(mismatch(shaped({2, 2}, reals(Float16, {kNaN, 1, -0.0, kNaN})), expected),
            "at [1, 0]: got -0, expected 0; 2 of 4 elements are wrong");
  EXPECT_EQ(mismatch(reals(Float32, {1}), expected), "got float32[1], expected float16[2, 2]");
}

TEST(Strided, CopiesBothWays) {
  const HostTensor tensor = counting(Int16, {2, 2, 2});
  const std::vector<std::int64_t> strides = {1, 6, 3};
  std::vector<std::int16_t> memory(11, -1);
  reference::write_strided(tensor, memory.data(), strides);
  EXPECT_EQ(memory, (std::vector<std::int16_t>{0, 4, -1, 1, 5, -1, 2, 6, -1, 3, 7}));
  EXPECT_EQ(reference::read_strided(memory.data(), Int16, tensor.shape, strides), tensor);
}

TEST(GeneratedInputs, SuitTheirUses) {
  Sketch s;
  const auto input = [&](DType dtype, Input declared = {}) {
    declared.node = s.make.input(dtype, {declared.values.empty() ? 2000 : 1});
    if (declared.strides.empty()) declared.strides = {1};
    return s.graph.inputs.emplace_back(declared).node;
  };
  s.dims = {7};
  const NodeId tokens = input(Int16);
  const NodeId divisor = input(Int8);
  input(UInt8);
  input(Float16, {.range = {{0.1, 0.3}}});
  input(Float32, {.strides = {0}});
  input(Int64, {.values = {2 * Expr::dim(0, {1, 9})}});
  input(BFloat16);
  const NodeId shifted = s.make.map(Op::Sub, {tokens, s.like(tokens, 2)});
  s.gather(s.make.empty(Float32, {5}), s.make.cast(shifted, Int64));
  s.make.map(Op::Div, {divisor, divisor});

  const auto tensors = reference::generate_inputs(s.graph, s.dims, {.seed = 1});
  const auto ends = [&](int k) {
    const Values values = reals_of(tensors[k]);
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    return std::pair(*low, *high);
  };
  EXPECT_EQ(ends(0), std::pair(2.0, 6.0));
  EXPECT_EQ(std::count(tensors[1].bytes.begin(), tensors[1].bytes.end(), std::byte{0}), 0);
  EXPECT_EQ(ends(2), std::pair(0.0, 255.0));
  EXPECT_TRUE(ends(3).first >= 0.1 && ends(3).second <= 0.3 && ends(3).second > 0.29);
  EXPECT_EQ(ends(4).first, ends(4).second);
  EXPECT_EQ(reals_of(tensors[5]), Values{14});
  EXPECT_EQ(reference::generate_inputs(s.graph, s.dims, {.seed = 1}), tensors);
  EXPECT_NE(reference::generate_inputs(s.graph, s.dims, {.seed = 2}), tensors);

  const auto special = reference::generate_inputs(s.graph, s.dims, {1, true});
  EXPECT_NE(special[6], tensors[6]);
  EXPECT_EQ(std::ranges::min(reals_of(special[0])), 2);
  EXPECT_EQ(std::ranges::max(reals_of(special[0])), 6);
}

}  // namespace
}  // namespace ks::test
