// What the graph looks like. What it computes is held against PyTorch in tests/ops.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "snippets.h"

namespace ks::test {
namespace {

Graph graph_of(const std::string& op) {
  return parse_descriptor(with_ops("{'out': 'y', " + op + "}"));
}

TEST(Lowering, ConditionsThatBoundsCannotProveBecomeRequirements) {
  const Graph graph = graph_of("'op': 'reshape', 'in': ['line'], 'shape': [-1, 8]");
  ASSERT_EQ(graph.requirements.size(), 1);
  const Requirement& requirement = graph.requirements[0];
  EXPECT_EQ(requirement.must_be_zero.evaluate(DimValues{24, 1}), 0);
  EXPECT_NE(requirement.must_be_zero.evaluate(DimValues{25, 1}), 0);
  EXPECT_TRUE(requirement.message.starts_with("ops[0] (reshape): shape [-1, 8]"))
      << requirement.message;

  EXPECT_TRUE(graph_of("'op': 'amax', 'in': ['x']").requirements.empty());
  EXPECT_EQ(graph_of("'op': 'amax', 'in': ['line']").requirements.size(), 1);
}

TEST(Lowering, BoundsKeepSizesSimple) {
  const Graph graph = graph_of("'op': 'slice', 'in': ['x'], 'start': 1, 'end': 64");
  EXPECT_EQ(graph[graph.outputs[0].node].shape[0].to_string(), "d1 - 1");
}

TEST(Lowering, NoKernelReadsAShapeTensor) {
  const Graph graph = graph_of("'op': 'mul', 'in': ['size', 2]");
  for (const Node& node : graph.nodes) {
    EXPECT_EQ(std::count(node.operands.begin(), node.operands.end(), graph.inputs[3].node), 0);
  }
  EXPECT_EQ(graph.inputs[3].updated, kNoNode);
}

TEST(Lowering, CompositionsTakeTheirCheapForms) {
  const auto maps = [](const std::string& op, Op primitive) {
    return count_nodes(graph_of(op), NodeKind::Map, primitive);
  };
  for (const std::string exponent : {"2", "3", "0.5", "-0.5", "-1", "-2", "1", "0"}) {
    EXPECT_EQ(maps("'op': 'pow', 'in': ['x', " + exponent + "]", Op::Pow), 0) << exponent;
  }
  EXPECT_EQ(maps("'op': 'pow', 'in': [2.0, 'x']", Op::Exp2), 1);
  EXPECT_EQ(maps("'op': 'silu', 'in': ['x']", Op::Exp), 1);
  EXPECT_EQ(maps("'op': 'softmax', 'in': ['x'], 'dim': 1", Op::Exp), 1);
  EXPECT_EQ(maps("'op': 'floor_divide', 'in': ['bytes', 16]", Op::Div), 0);
  EXPECT_EQ(maps("'op': 'remainder', 'in': ['bytes', 16]", Op::Fmod), 0);
  EXPECT_EQ(maps("'op': 'add', 'in': ['x', 1]", Op::Cast), 0);

  const Graph argmax = graph_of("'op': 'argmax', 'in': ['x']");
  for (const Node& node : argmax.nodes) {
    EXPECT_FALSE(node.kind == NodeKind::Reduce && node.dtype == DType::Int64);
  }
}

TEST(Lowering, EveryPrimitiveIsAnOp) {
  for (const OpInfo& entry : kOps) {
    if (entry.typing != Typing::Same && entry.typing != Typing::Compare) continue;
    if (entry.op == Op::Copy) continue;
    const std::string operand = is_a(DType::Float32, entry.categories) ? "'x'" : "'bytes'";
    std::string operands = operand;
    for (int i = 1; i < entry.arity; ++i) operands += ", " + operand;
    const Graph graph = graph_of(fmt::format("'op': '{}', 'in': [{}]", entry.name, operands));
    EXPECT_EQ(count_nodes(graph, NodeKind::Map, entry.op), 1) << entry.name;
  }
}

TEST(Lowering, UnusedResultsLeaveNoNodes) {
  const Graph graph =
      parse_descriptor(with_ops("{'out': ['y', null], 'op': 'max', 'in': ['x'], 'dim': 1}"));
  EXPECT_EQ(count_nodes(graph, NodeKind::Reduce, Op::Maximum), 1);
  EXPECT_EQ(count_nodes(graph, NodeKind::Reduce, Op::Minimum), 0);
}

TEST(Lowering, AWriteThroughARearrangingViewNeedsNoScatter) {
  const Graph graph = parse_descriptor(
      with_ops("{'out': 'y', 'op': 't', 'in': ['x']}, {'op': 'neg_', 'in': ['y']}", ""));
  EXPECT_NE(graph.inputs[0].updated, kNoNode);
  EXPECT_EQ(count_nodes(graph, NodeKind::Scatter), 0);
}

// 10,000 ops that cycle through `steps`, each reading the result of the one before.
Graph chain(const std::string& input, const std::vector<std::string>& steps,
            const std::string& last_op = "") {
  constexpr int kLength = 10000;
  std::string ops = "{'out': 't0', 'op': 'alias', 'in': ['" + input + "']},";
  for (int i = 0; i < kLength; ++i) {
    ops += fmt::format("{{'out': 't{}', 'in': 't{}', {}}},", i + 1, i, steps[i % steps.size()]);
  }
  return parse_descriptor(with_ops(ops + last_op, "'t10000'"));
}

TEST(LongChains, OfMaps) {
  EXPECT_EQ(count_nodes(chain("x", {"'op': 'sin'"}), NodeKind::Map, Op::Sin), 10000);
}

TEST(LongChains, OfViewsBecomeOneView) {
  EXPECT_LE(count_nodes(chain("bytes", {"'op': 'view', 'shape': [3, 8]", "'op': 't'", "'op': 't'",
                                        "'op': 'view', 'shape': [2, 12]"}),
                        NodeKind::View),
            1);
  const Graph slices = chain("line", {"'op': 'slice', 'start': 1", "'op': 'slice', 'end': -1"});
  EXPECT_EQ(slices[slices.outputs[0].node].shape[0].evaluate(DimValues{10007, 1}), 7);
  EXPECT_EQ(count_nodes(slices, NodeKind::View), 1);
}

TEST(LongChains, OfDTypeViewsCarryAWrite) {
  const Graph graph =
      chain("x", {"'op': 'view', 'dtype': 'int32'", "'op': 'view', 'dtype': 'float32'"},
            "{'op': 'neg_', 'in': ['t10000']}");
  EXPECT_NE(graph.inputs[0].updated, kNoNode);
}

TEST(LongChains, OfUpdatesThroughOneViewNeedOneScatter) {
  const Graph graph = chain("x", {"'op': 'slice', 'dim': 1, 'end': 4", "'op': 'sin_'"});
  EXPECT_EQ(count_nodes(graph, NodeKind::Map, Op::Sin), 5000);
  EXPECT_EQ(count_nodes(graph, NodeKind::Scatter), 1);
}

TEST(LongChains, ListedBackwards) {
  std::string ops;
  for (int i = 10000; i > 0; --i) {
    ops += fmt::format("{{'out': 't{}', 'op': 'sin', 'in': ['t{}']}},", i, i - 1);
  }
  const Graph graph =
      parse_descriptor(with_ops(ops + "{'out': 't0', 'op': 'neg', 'in': ['x']}", "'t10000'"));
  EXPECT_EQ(count_nodes(graph, NodeKind::Map, Op::Sin), 10000);
}

TEST(Lowering, AStrideThatIsADimOfItsOwnIsNoOverlap) {
  const Graph graph = parse_descriptor(json(R"({'version': 1,
    'dims': {'n': {'min': 1, 'opt': 2, 'max': 99}, 'pitch': {'min': 2, 'opt': 6, 'max': 999}},
    'inputs': [{'name': 'x', 'dtype': 'int32', 'shape': [7, '2*n + 1'], 'strides': ['pitch', 1]}],
    'ops': [{'op': 'neg_', 'in': ['x']}],
    'outputs': [{'name': 'x', 'strides': ['pitch', 1]}]})"));
  EXPECT_NE(graph.inputs[0].updated, kNoNode);
}

}  // namespace
}  // namespace ks::test
