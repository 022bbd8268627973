// Each error gives the place, the cause and, for a misspelt name, the nearest valid one.

#include <gtest/gtest.h>

#include <vector>

#include "codegen/descriptor/json.h"
#include "codegen/descriptor/limits.h"
#include "snippets.h"

namespace ks::test {
namespace {

using Table = std::vector<std::pair<std::string, std::string>>;

std::string error_of(const std::string& descriptor) {
  try {
    parse_descriptor(descriptor);
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "no error";
}

void expect_error(const std::string& descriptor, const std::string& start) {
  EXPECT_EQ(error_of(descriptor).substr(0, start.size()), json(start));
}

std::string repeated(const std::string& text, std::size_t times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST(DescriptorErrors, InTheDocument) {
  for (const auto& [text, message] : Table{
           {"", "descriptor: parse error at line 1, column 1"},
           {"[]", "descriptor: expected an object, found a list"},
           {"{'version': 1,\n'ops': [{'op' 'add'}]}", "ops[0]: parse error at line 2, column 15"},
           {"{'outputs': [,]}", "outputs: parse error at line 1"},
           {"{\n/* open\n", "descriptor: parse error at line 2, column 1: This comment is never"},
           {"{'a': '\\n\\n',\r\n\r/ }", "descriptor: parse error at line 3, column 2: A comment"},
           {"{'name': 'a\n}", "descriptor: parse error at line 1, column 12: A string holds a"},
           {"{'name': '\\udc00'}", "descriptor: parse error at line 1, column 18: Invalid enc"},
           {"{'\x80': '\xf0", "descriptor: parse error at line 1, column 5: Invalid enc"},
           {"{'ops': [1.8e308]}", "ops: parse error at line 1, column 10: Number too big"},
           {"{'ops': [NInf]}", "ops: parse error at line 1, column 10: Invalid value"},
           {"{'name': '\xff'}", "descriptor: parse error at line 1"},
           {"{'outputs': []}", "descriptor: 'version': 1 is missing"},
           {"{'version': 2, 'novelty': 1}", "version: this Kernsmith reads version 1, not 2"},
           {"{'version': 1}", "descriptor: 'outputs' is missing"},
           {"{'version': 1, 'ouputs': []}",
            "ouputs: unknown key 'ouputs'; did you mean 'outputs'?"},
           {"{'version': 1, 'source': 'k.cu', 'entry': 'k'}", "descriptor: this is a kernel file"},
           {"{'a\\u001b': 1}", "['a\\u001b']: unknown key 'a\\u001b'; expected 'version', 'name'"},
           {"{'ops': [{}, {'op': 1, 'op': 2}]}", "ops[1]: the key 'op' appears twice"},
           {"{'version': 1, 'dims': {'n': {'min': 2, 'opt': 1, 'max': 3}}}",
            "dims.n: expected 0 <= min <= opt <= max, found 2, 1 and 3"},
           {"{'version': 1, 'dims': {'a b': {'min': 1, 'max': 3}}}", "dims['a b']: a dim"},
       }) {
    expect_error(json(text), message);
  }
}

TEST(DescriptorErrors, InInputs) {
  for (const auto& [keys, message] : Table{
           {"'dtype': 'flaot16', 'shape': []",
            "dtype: unknown dtype 'flaot16'; did you mean 'float16'?"},
           {"'dtype': 'unit8x4', 'shape': []",
            "dtype: unknown dtype 'unit8x4'; did you mean 'uint8x4'?"},
           {"'dtype': 'uint8x0', 'shape': []", "dtype: a vector dtype has 1 to 64 lanes"},
           {"'dtype': 'int8', 'shape': [2.5]", "shape[0]: expected an integer, found 2.5"},
           {"'dtype': 'int8', 'shape': [-2]", "shape: the size -2 must not be negative"},
           {"'dtype': 'int8', 'shape': [1, 'bach']",
            "shape[1]: unknown dim 'bach'; did you mean 'batch'?"},
           {"'dtype': 'int8', 'shape': ['batch / 2']",
            "shape[0]: in the size 'batch / 2', expected // for"},
           {"'dtype': 'int8', 'shape': ['(batch']",
            "shape[0]: in the size '(batch', expected a closing"},
           {"'dtype': 'int8', 'shape': ['batch // 0']", "shape[0]: a size is divided by zero"},
           {"'dtype': 'int8', 'shape': [2, 3], 'strides': [1]", "strides: expected 2 strides"},
           {"'dtype': 'int8', 'shape': [2], 'strides': [-1]",
            "strides: strides must not be negative"},
           {"'dtype': 'int8', 'shape': [2], 'range': [3, 1]", "range: expected [low, high]"},
           {"'dtype': 'int8', 'shape': [2], 'values': ['batch']",
            "values: expected one value for each"},
           {"'dtype': 'half', 'shape': [], 'values': ['batch']",
            "values: a shape tensor must have an integer"},
       }) {
    expect_error(json("{'version': 1, 'dims': {'batch': {'min': 1, 'max': 9}}, 'outputs': [],"
                      "'inputs': [{'name': 'x', " +
                      keys + "}]}"),
                 "inputs[0]." + message);
  }
}

TEST(DescriptorErrors, InOps) {
  for (const auto& [keys, message] : Table{
           {"'op': 'sofmax'", ".op: unknown op 'sofmax'; did you mean 'softmax'?"},
           {"'op': 'mod'", ".op: unknown op 'mod'; Python"},
           {"'op': 'fil_'", ".op: unknown op 'fil_'; did you mean 'fill_'?"},
           {"'in': ['x']", ": 'op' is missing"},
           {"'op': 'sum', 'in': ['x'], 'keepdm': true",
            ".keepdm: unknown attribute 'keepdm'; did you mean 'keepdim'?"},
           {"'op': 'sum', 'in': ['x'], 'dim': 0, 'axis': 1", ".axis: 'dim' is given twice"},
           {"'op': 'sum', 'in': ['x'], 'dim': [0, 2]",
            ".dim[1]: dimension 2 is out of range; expected -2 to 1"},
           {"'op': 'softmax', 'in': ['x']", ": softmax needs the attribute 'dim'"},
           {"'op': 'add', 'in': ['x']", ": add needs the operand 'other'"},
           {"'op': 'neg', 'in': ['x', 'x']", ".in[1]: neg takes at most 1 operand"},
           {"'op': 'add', 'in': ['x', 'byts']",
            ".in[1]: unknown tensor 'byts'; did you mean 'bytes'?"},
           {"'op': 'add', 'in': ['x', 'x + 1']", ".in[1]: 'x' is a tensor, not a dim"},
           {"'op': 'sum', 'in': [3]", ".in[0]: expected a tensor"},
           {"'op': 'add', 'in': ['x', 'bytes']",
            ": add: shapes [rows, 8] and [4, 6] must broadcast, so 8 must equal 6"},
           {"'op': 'bitwise_and', 'in': ['x', 1]", ": bitwise_and: not defined for float32"},
           {"'op': 'gelu', 'in': ['x'], 'approximate': 'tan'",
            ".approximate: unknown approximate 'tan'; did you mean 'tanh'?"},
           {"'op': 'cast', 'in': ['x'], 'dtype': 'uint8x4'",
            ".dtype: only an input may have a vector dtype"},
           {"'op': 'unpack_bits', 'in': ['bytes'], 'bits': 9",
            ".bits: expected an integer from 1 to 8, found 9"},
           {"'op': 'max', 'in': ['x'], 'dim': 0", ".out: max has 2 results here"},
           {"'op': 'unbind', 'in': ['bytes']", ": unbind: 'out' must have one name for each piece"},
           {"'op': 'constant', 'data': [[1, 2], [3]]", ".data[1]: expected 2 entries"},
           {"'op': 'gather', 'in': ['x', 'bytes'], 'dim': 0",
            ".in[1]: an index must be int32 or int64, not uint8"},
           {"'op': 'as_strided', 'in': ['bytes'], 'size': [5], 'stride': [6]",
            ": as_strided: the view must lie within its storage"},
           {"'op': 'div_', 'in': ['bytes', 2]",
            ": div_: a result of float32 cannot be stored in 'bytes', which is uint8"},
           {"'op': 'fill_', 'in': ['bytes', 256]",
            ".in[1]: expected a number that fits in uint8, found 256"},
           {"'op': 'add_', 'in': ['size', 1]", ": add_: a shape tensor cannot be updated"},
           {"'op': 'cat_', 'in': ['x', 'x']", ": cat_: this op has no in-place form"},
           {"'op': 'reshape_', 'in': ['x'], 'shape': [-1]",
            ": reshape_: the result must have the shape of the updated tensor"},
           {"'op': 'neg', 'in': ['y']",
            ".in[0]: 'y' comes from ops[0], which depends on this op: a cycle"},
       }) {
    expect_error(with_ops("{'out': 'y', " + keys + "}"), "ops[0]" + message);
  }
}

TEST(DescriptorErrors, BetweenOps) {
  for (const auto& [ops, message] : Table{
           {"{'out': 'x', 'op': 'neg', 'in': ['x']}", "ops[0].out: 'x' already names a tensor"},
           {"{'out': 'n', 'op': 'neg', 'in': ['x']}", "ops[0].out: 'n' already names a dim"},
           {"{'op': 'neg', 'in': ['x']}", "ops[0]: 'out' is missing"},
           {"{'out': 'Y', 'op': 'neg', 'in': ['x']}",
            "outputs[0]: unknown tensor 'y'; did you mean 'Y'?"},
           {"{'out': 'y', 'op': 'neg', 'in': ['z']}, {'out': 'z', 'op': 'neg', 'in': ['y']}",
            "ops[1].in[0]: 'y' comes from ops[0], which depends on this op: a cycle"},
           {"{'out': 'y', 'op': 'neg', 'in': ['z']}, {'op': 'neg_', 'in': ['x']},"
            "{'out': 'z', 'op': 'neg', 'in': ['x']}",
            "ops[0].in[0]: 'z' comes from ops[2]; with in-place updates, ops must be listed in "
            "order"},
           {"{'out': 'y', 'op': 'unfold', 'in': ['x'], 'dimension': 1, 'size': 3, 'step': 2},"
            "{'op': 'neg_', 'in': ['y']}",
            "ops[1]: neg_: several elements of the updated tensor share one place in memory"},
       }) {
    expect_error(with_ops(ops), message);
  }
  expect_error(with_ops("", "'x', 'x'"), "outputs[1]: 'x' is listed twice");
  expect_error(with_ops("", "{'name': 'bytes', 'strides': [3, 1]}"),
               "outputs[0].strides: several elements");
}

TEST(DescriptorErrors, PastTheLimits) {
  const auto zeros = [](const std::string& sizes) {
    return with_ops("{'out': 'y', 'op': 'zeros', 'size': [" + sizes + "]}");
  };
  expect_error(std::string(descriptor::kMostBytes + 1, ' '),
               "descriptor: larger than the limit of 8 MiB");
  expect_error(repeated("[", 100000), repeated("[0]", 63) + ": lists and objects may nest at most");
  expect_error(with_ops(repeated("{},", descriptor::kMostOps + 1)), "ops: there may be at most");
  expect_error(zeros(repeated("1,", 33)), "ops[0].size: a tensor may have at most 32 dimensions");
  expect_error(zeros("1048576, 1048576, 1048576"), "ops[0].size: a tensor may have at most 2^48");
  expect_error(zeros("'" + repeated("(", 2000) + "'"), "ops[0].size[0]: a size may have at most");
  expect_error(zeros("'1" + repeated("*(n%3 + n%5 + n%7 + n%11 + n%13 + n%17)", 20) + "'"),
               "ops[0].size[0]: a size or an index may expand to at most");
}

TEST(DescriptorErrors, TheValuesAreCountedExactly) {
  const auto with_values = [](std::size_t count) {
    return json("[[], { }, {'a,[\\'': [ ]}, ',{'" + repeated(",0", count - 6) + "]");
  };
  EXPECT_NO_THROW(descriptor::parse_json(with_values(9), {.values = 9}));
  EXPECT_THROW(descriptor::parse_json(with_values(10), {.values = 9}), std::invalid_argument);
}

TEST(DescriptorErrors, TheLeastIntegerIsNoCoefficient) {
  const auto number = [](const std::string& size) {
    return with_ops("{'out': 'y', 'op': 'add', 'in': ['x', '" + size + "']}");
  };
  const std::string least = "(-9223372036854775807 - 1)";
  for (const char* division : {" // (5 - n)", " % (70 - n)", " // 6"}) {
    expect_error(number(least + " * n" + division), "ops[0].in[1]: a size overflows 64 bits");
  }
}

}  // namespace
}  // namespace ks::test
