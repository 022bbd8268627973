#include "gives.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "codegen/reference/strided.h"

namespace ks::test {
namespace {

constexpr std::int64_t kElementwiseLength = 203;

const Value* find(const Values& values, const std::string& name) {
  const auto found =
      std::find_if(values.begin(), values.end(), [&](auto& value) { return value.name == name; });
  return found == values.end() ? nullptr : &*found;
}

std::string completed(const Values& inputs, std::string script, const Values& expected) {
  for (const Value& input : inputs) {
    if (script.find(" " + input.name + " = input(") != std::string::npos) continue;
    std::string sizes;
    for (const std::int64_t size : input.tensor.shape) {
      sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
    }
    script += fmt::format("\n{} = input(dtype={}, shape=[{}])", input.name,
                          name_of(input.tensor.dtype), sizes);
  }
  for (const Value& value : expected) {
    if (find(inputs, value.name) == nullptr) script += "\noutput(" + value.name + ")";
  }
  return script;
}

testing::AssertionResult agrees(HostTensor got, const Value& expected) {
  for (std::int64_t i = 0;
       expected.tolerance > 0 && got.shape == expected.tensor.shape && i < got.size(); ++i) {
    const Scalar wanted = expected.tensor.get(i);
    const double error = std::abs(got.get(i).real() - wanted.real());
    if (std::isfinite(error) && error <= expected.tolerance * std::abs(wanted.real())) {
      got.set(i, wanted);
    }
  }
  return same_values(got, expected.tensor);
}

}  // namespace

testing::AssertionResult gives(const std::string& device, const Values& inputs,
                               const std::string& script, const Values& expected) {
  const Harness harness(from_script(completed(inputs, script, expected)), device);
  const Graph& graph = harness.program().graph();
  Trial trial;
  std::vector<std::string> names;
  for (const Output& output : graph.outputs) names.push_back(output.name);
  for (const Input& input : graph.inputs) {
    trial.inputs.push_back(find(inputs, input.name)->tensor);
    if (input.updated != kNoNode) names.push_back(input.name);
  }

  Values got;
  for (HostTensor& tensor : harness.run(trial)) {
    got.push_back({names[got.size()], std::move(tensor)});
  }
  std::string complaints;
  for (const Value& value : expected) {
    const Value* result = find(got, value.name);
    const auto verdict =
        agrees((result != nullptr ? result : find(inputs, value.name))->tensor, value);
    if (!verdict) complaints += fmt::format("\n'{}' {}", value.name, verdict.message());
  }
  return testing::AssertionResult(complaints.empty()) << complaints;
}

testing::AssertionResult gives_elementwise(const std::string& device, Values inputs,
                                           const std::string& script, Values expected) {
  for (Values* values : {&inputs, &expected}) {
    for (Value& value : *values) {
      if (value.tensor.shape.empty()) continue;
      HostTensor longer = HostTensor::zeros(value.tensor.dtype, {kElementwiseLength});
      for (std::int64_t i = 0; i < kElementwiseLength; ++i) {
        longer.set(i, value.tensor.get(i % value.tensor.size()));
      }
      value.tensor = std::move(longer);
    }
  }
  return gives(device, inputs, script, expected);
}

HostTensor matrix(DType dtype, int rows, int columns, const std::function<double(int, int)>& at) {
  std::vector<double> values;
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) values.push_back(at(i, j));
  }
  return shaped({rows, columns}, reals(dtype, values));
}

HostTensor filled(DType dtype, std::vector<std::int64_t> shape, double value) {
  const std::vector<std::int64_t> strides(shape.size());
  return reference::read_strided(reals(dtype, {value}).bytes.data(), dtype, std::move(shape),
                                 strides);
}

}  // namespace ks::test
