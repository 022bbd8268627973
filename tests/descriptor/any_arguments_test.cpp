// Whatever arguments an op is given, it makes a graph that runs or says what is wrong.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "codegen/descriptor/op_table.h"
#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"
#include "snippets.h"

namespace ks::test {
namespace {

constexpr int kCallsPerOp = 25;

constexpr std::string_view kStart = R"({'version': 1, 'dims': {'n': {'min': 0, 'max': 4}},
  'inputs': [{'name': 'a', 'dtype': 'float32', 'shape': ['n', 4]},
             {'name': 'b', 'dtype': 'float16', 'shape': [2, 'n', 4], 'strides': [1, 8, 2]},
             {'name': 'c', 'dtype': 'uint8', 'shape': [4]}, {'name': 'd', 'dtype': 'bool', 'shape': [4]},
             {'name': 'e', 'dtype': 'int64', 'shape': ['n', 1], 'range': [0, 1]},
             {'name': 'f', 'dtype': 'int32', 'shape': [], 'range': [0, 0]},
             {'name': 'g', 'dtype': 'float64', 'shape': [0, 4]}],
  'outputs': ['y'], 'ops': [)";

class Caller {
 public:
  std::string call(const descriptor::Signature& signature) {
    std::string text = fmt::format("{}{{'op': '{}{}', 'out': {}", kStart, signature.name,
                                   chance(6) ? "_" : "", chance(6) ? "['y', 'z']" : "'y'");
    for (const descriptor::Parameter& parameter : signature.parameters) {
      if (parameter.fallback && chance(2)) continue;
      std::string given = argument(parameter);
      if (parameter.is_list) given = fmt::format("[{}, {}]", given, argument(parameter));
      text += fmt::format(", '{}': {}", parameter.name, given);
    }
    return json(text + "}]}");
  }

 private:
  bool chance(unsigned one_in) { return random_() % one_in == 0; }
  std::string pick(std::initializer_list<const char*> choices) {
    return std::data(choices)[random_() % choices.size()];
  }

  std::string argument(const descriptor::Parameter& parameter) {
    if (chance(12)) return pick({"null", "0.5", "'nan'", "{}", "[[]]", "-9223372036854775808"});
    if (parameter.is_operand && !chance(6))
      return pick({"'a'", "'b'", "'c'", "'d'", "'e'", "'f'", "'g'"});
    if (parameter.name == "dtype")
      return pick({"'bool'", "'uint16'", "'int64'", "'e5m2'", "'half'"});
    if (parameter.name == "reduce") return pick({"'add'", "'mean'", "'amax'"});
    if (parameter.name == "mode") return pick({"'reflect'", "'replicate'", "'circular'"});
    if (parameter.fallback && parameter.fallback->kind == descriptor::Json::Kind::Scalar &&
        parameter.fallback->scalar.dtype() == DType::Bool) {
      return "true";
    }
    return pick(
        {"0", "1", "-1", "2", "'n'", "'n - 2'", "[]", "[4]", "[1, 0]", "[-1, 2]", "['n', 4]"});
  }

  std::mt19937 random_{1};
};

void run_at_each_size(const Graph& graph) {
  for (const DimValues& dims : {DimValues{0}, DimValues{1}, DimValues{4}}) {
    const auto fails = [&](const Requirement& need) {
      return need.must_be_zero.evaluate(dims) != 0;
    };
    if (std::any_of(graph.requirements.begin(), graph.requirements.end(), fails)) continue;
    const auto inputs = reference::bind_inputs(graph, reference::generate_inputs(graph, dims));
    reference::interpret(graph, dims, inputs, {&graph.outputs[0].node, 1});
  }
}

TEST(AnyArguments, GiveAGraphOrAnInputError) {
  Caller caller;
  std::size_t accepted = 0;
  const auto& definitions = descriptor::OpTable::get().definitions();
  for (const descriptor::OpDefinition& definition : definitions) {
    const descriptor::Signature signature(definition.signature);
    for (int i = 0; i < kCallsPerOp; ++i) {
      const std::string text = caller.call(signature);
      try {
        run_at_each_size(parse_descriptor(text));
        ++accepted;
      } catch (const std::invalid_argument& error) {
        EXPECT_NE(std::string_view(error.what()).find("ops[0]"), std::string::npos) << error.what();
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what() << " in " << text.substr(kStart.size());
      }
    }
  }
  EXPECT_GT(accepted, definitions.size() * kCallsPerOp / 4);
}

}  // namespace
}  // namespace ks::test
