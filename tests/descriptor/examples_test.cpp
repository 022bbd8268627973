#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "codegen/descriptor/descriptor.h"

namespace ks {
namespace {

Graph parse_example(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(KERNSMITH_SOURCE_DIR "/examples/" + name + ".json").rdbuf();
  return parse_descriptor(text.str());
}

TEST(Examples, HaveTheirShapesAndNeedNoChecks) {
  const auto expect_output = [](const std::string& name, DType dtype, const DimValues& shape) {
    const Graph graph = parse_example(name);
    const Node& output = graph[graph.outputs.at(0).node];
    EXPECT_EQ(output.dtype, dtype) << name;
    EXPECT_EQ(evaluate(output.shape, graph.opt_dims()), shape) << name;
    EXPECT_TRUE(graph.requirements.empty()) << name;
  };
  expect_output("crop", DType::Float32, {8, 224, 224});
  expect_output("dequant4", DType::Float16, {131072, 128});
  expect_output("unpack3", DType::UInt8, {4096, 4096});
}

}  // namespace
}  // namespace ks
