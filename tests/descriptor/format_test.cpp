// Descriptors as files: the examples, the frozen version 1, the manual, and what editors save.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <fstream>
#include <set>
#include <sstream>

#include "codegen/descriptor/op_table.h"
#include "snippets.h"

namespace ks::test {
namespace {

std::string read_source(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(KERNSMITH_SOURCE_DIR "/" + path).rdbuf();
  return text.str();
}

// The text of each block that is fenced as `language`.
std::vector<std::string> manual_blocks(const std::string& language) {
  std::istringstream manual(read_source("docs/descriptor.md"));
  std::vector<std::string> blocks;
  for (std::string line; std::getline(manual, line);) {
    if (line != "```" + language) continue;
    blocks.emplace_back();
    while (std::getline(manual, line) && line != "```") blocks.back() += line + '\n';
  }
  return blocks;
}

std::string outline(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    text +=
        fmt::format("{} {} {} {} {}\n", static_cast<int>(node.kind), info(node.op).name,
                    name_of(node.dtype), node.value.bits(), testing::PrintToString(node.operands));
  }
  return text + graph.outputs.at(0).name;
}

TEST(Examples, HaveTheirShapesAndNeedNoChecks) {
  const auto expect_output = [](const std::string& name, DType dtype, const DimValues& shape) {
    const Graph graph = parse_descriptor(read_source("examples/" + name + ".json"));
    const Node& output = graph[graph.outputs.at(0).node];
    EXPECT_EQ(output.dtype, dtype) << name;
    EXPECT_EQ(evaluate(output.shape, graph.opt_dims()), shape) << name;
    EXPECT_TRUE(graph.requirements.empty()) << name;
  };
  expect_output("crop", DType::Float32, {8, 224, 224});
  expect_output("dequant4", DType::Float16, {131072, 128});
  expect_output("unpack3", DType::UInt8, {4096, 4096});
}

TEST(Version1, StillReads) {
  const Graph graph = parse_descriptor(read_source("tests/descriptor/fixtures/version1.json"));
  const auto at_opt = [&](const Shape& sizes) { return evaluate(sizes, graph.opt_dims()); };
  EXPECT_EQ(graph.name, "every_key");
  ASSERT_EQ(graph.inputs.size(), 4);
  EXPECT_EQ(graph.inputs[0].lanes, 4);
  EXPECT_EQ(at_opt(graph[graph.inputs[0].node].shape), (DimValues{8, 2, 4}));
  EXPECT_EQ(at_opt(graph.inputs[0].strides), (DimValues{12, 4, 1}));
  EXPECT_EQ(graph.inputs[1].range, std::pair(0.5, 2.0));
  EXPECT_EQ(at_opt(graph.inputs[2].values), (DimValues{8, 12}));
  EXPECT_EQ(graph.inputs[1].updated, kNoNode);
  ASSERT_NE(graph.inputs[3].updated, kNoNode);
  EXPECT_EQ(graph.origins[graph[graph.inputs[3].updated].origin].path, "ops[4]");
  ASSERT_EQ(graph.outputs.size(), 2);
  EXPECT_EQ(graph[graph.outputs[0].node].dtype, DType::Float16);
  EXPECT_EQ(at_opt(graph[graph.outputs[1].node].shape), (DimValues{8, 12}));
  EXPECT_EQ(at_opt(graph.outputs[1].strides), (DimValues{1, 8}));
  EXPECT_TRUE(graph.requirements.empty());
}

TEST(Manual, ListsExactlyTheOpTable) {
  std::set<std::string> listed;
  for (const std::string& block : manual_blocks("ops")) {
    std::istringstream lines(block);
    for (std::string line; std::getline(lines, line);) listed.insert(line);
  }
  for (const descriptor::OpDefinition& op : descriptor::OpTable::get().definitions()) {
    EXPECT_EQ(listed.erase(op.signature), 1) << "the manual lacks " << op.signature;
  }
  for (const std::string& extra : listed) ADD_FAILURE() << "there is no op " << extra;
}

TEST(Manual, HasExamplesThatRead) {
  const std::vector<std::string> examples = manual_blocks("json");
  EXPECT_FALSE(examples.empty());
  for (const std::string& example : examples) EXPECT_NO_THROW(parse_descriptor(example)) << example;
}

TEST(SavedByHand, GivesTheCleanGraph) {
  const std::string clean = json(R"({'version': 1, 'dims': {'größe': {'min': 1, 'max': 9}},
    'inputs': [{'name': 'a//b,]', 'dtype': 'float16', 'shape': ['2*größe']}],
    'ops': [{'out': 'low', 'op': 'maximum', 'in': ['a//b,]', '-inf']},
            {'out': '和😀', 'op': 'sum', 'in': ['low'], 'dim': 0}],
    'outputs': ['和😀']})");
  const std::string untidy = json(
      "// Saved on Windows.\r\n{'outputs': ['和😀',], /* 'ops': [], */\r\n"
      "'ops': [{'op': 'torch.Sum', 'axis': 0, 'in': 'low', 'out': '和😀', 'dtype': null,},\r\n"
      "        {'op': 'MAXIMUM', 'in': ['a//b,]'], 'other': -Infinity, 'out': 'low'}, // "
      "Last.\r\n],"
      "'inputs': [{'shape': [' größe * 2 '], 'dtype': 'torch.Half', 'name': 'a//b,]'}],\r\n"
      "'dims': {'größe': {'max': 9, 'min': 1}}, 'version': 1}\r\n");
  const std::string expected = outline(parse_descriptor(clean));
  EXPECT_EQ(outline(parse_descriptor(untidy)), expected);
  EXPECT_EQ(outline(parse_descriptor("\xef\xbb\xbf" + untidy)), expected);
  for (const char dropped : {'\r', '\n'}) {
    std::string text = "// Not UTF-8: gr\xf6\xdf.\r\n" + untidy;
    std::erase(text, dropped);
    EXPECT_EQ(outline(parse_descriptor(text)), expected);
  }
}

TEST(SavedByHand, NumbersAreExact) {
  const descriptor::Json numbers = descriptor::parse_json(
      "[-9223372036854775808, 18446744073709551615, 18446744073709551616, 2.0, -0.0, 1e-999,"
      " 4.9e-324, 1.00000000000000011102230246251565404236316680908203126, NaN, Infinity]");
  EXPECT_EQ(descriptor::Cursor(numbers).text(),
            "[-9223372036854775808,18446744073709551615,1.8446744073709552e+19,"
            "2.0000000000000000e+00,-0.0000000000000000e+00,0.0000000000000000e+00,"
            "4.9406564584124654e-324,1.0000000000000002e+00,\"nan\",\"inf\"]");
}

TEST(SavedByHand, DTypesHaveTheirUsualNames) {
  for (const std::string name : {"fp16", "FP16", "half", "torch.float16", "Float16"}) {
    const Graph graph = parse_descriptor(
        with_ops("{'out': 'y', 'op': 'cast', 'in': 'x', 'dtype': '" + name + "'}"));
    EXPECT_EQ(graph[graph.outputs[0].node].dtype, DType::Float16) << name;
  }
}

TEST(SavedByHand, MayBeUtf16) {
  const std::u16string text = u"\ufeff{\"version\": 1, \"name\": \"é和😀\", \"outputs\": []}";
  for (const int first_shift : {0, 8}) {
    std::string bytes;
    for (const char16_t unit : text) {
      bytes += static_cast<char>(unit >> first_shift);
      bytes += static_cast<char>(unit >> (8 - first_shift));
    }
    EXPECT_EQ(parse_descriptor(bytes).name, "é和😀");
    EXPECT_EQ(parse_descriptor(bytes.substr(2)).name, "é和😀");
    EXPECT_THROW(parse_descriptor(bytes + ' '), std::invalid_argument);
    EXPECT_THROW(parse_descriptor(bytes + "\xdc\xdc"), std::invalid_argument);
    EXPECT_THROW(parse_descriptor(bytes + std::string(2, '\0') + bytes), std::invalid_argument);
  }
}

}  // namespace
}  // namespace ks::test
