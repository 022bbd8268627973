#include "cases.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "codegen/descriptor/dtype_names.h"

namespace ks::test {
namespace {

using descriptor::Cursor;

std::string read_file(const std::string& name) {
  const char* moved = std::getenv("KERNSMITH_CASES_DIR");  // The GPU kit carries its own copy.
  const std::string path = fmt::format("{}/{}", moved ? moved : KERNSMITH_CASES_DIR, name);
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(path + " is missing: run ctest, which generates it");
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

std::vector<std::int64_t> read_integers(const Cursor& list) {
  std::vector<std::int64_t> values;
  for (const Cursor& item : list.items()) values.push_back(item.integer());
  return values;
}

HostTensor read_tensor(const Cursor& entry, const std::string& data) {
  HostTensor tensor = HostTensor::zeros(read_dtype(entry["dtype"]), read_integers(entry["shape"]));
  data.copy(reinterpret_cast<char*>(tensor.bytes.data()), tensor.bytes.size(),
            entry["at"].integer());
  return tensor;
}

Sample read_sample(const Cursor& run, const std::string& data) {
  Sample sample{read_integers(run["dims"])};
  for (const Cursor& input : run["inputs"].items())
    sample.inputs.push_back(read_tensor(input, data));
  if (const auto expected = run.find("expected")) {
    for (const Cursor& entry : expected->items()) {
      sample.expected.push_back(
          {read_tensor(entry, data), entry["label"].string(), entry["match"].string()});
    }
  }
  return sample;
}

// Eager has rounding errors of its own, so this is wider than the reference's bounds. It is there
// to tell one formula from another.
double tolerance(DType dtype, double expected) {
  const double ulp = std::ldexp(2.0, -info(dtype).precision);
  if (is_storage(dtype)) return 2 * ulp * std::abs(expected) + 1e-5;
  return 32 * ulp * (std::abs(expected) + 0.5);
}

bool matches(Scalar got, Scalar expected, const std::string& match) {
  if (got == expected) return true;
  if (!is_floating(got.dtype())) return false;
  if (std::isnan(expected.real())) return std::isnan(got.real());
  if (match == "bits" || std::isinf(expected.real())) return false;
  const double allowed = match == "close" ? tolerance(got.dtype(), expected.real()) : 0;
  return std::abs(got.real() - expected.real()) <= allowed;
}

std::string text_of(Scalar x) {
  return is_floating(x.dtype()) ? fmt::format("{}", x.real()) : std::to_string(x.integer());
}

std::string difference(const HostTensor& got, const Expected& expected) {
  if (got.dtype != expected.value.dtype) {
    return fmt::format("{} instead of {}", name_of(got.dtype), name_of(expected.value.dtype));
  }
  if (got.shape != expected.value.shape) {
    return fmt::format("shape {} instead of {}", testing::PrintToString(got.shape),
                       testing::PrintToString(expected.value.shape));
  }
  for (std::int64_t i = 0; i < got.size(); ++i) {
    if (matches(got.get(i), expected.value.get(i), expected.match)) continue;
    return fmt::format("element {} is {} instead of {}", i, text_of(got.get(i)),
                       text_of(expected.value.get(i)));
  }
  return "";
}

}  // namespace

std::vector<Case> load_cases(const std::string& family) {
  const descriptor::Json index = descriptor::parse_json(read_file(family + ".json"));
  const std::string data = read_file(family + ".bin");
  std::vector<Case> cases;
  for (const Cursor& entry : Cursor(index).items()) {
    Case& added = cases.emplace_back(Case{entry["name"].string(), entry["descriptor"].string()});
    for (const Cursor& run : entry["runs"].items()) added.samples.push_back(read_sample(run, data));
    if (const auto quick = entry.find("quick")) added.quick = quick->boolean();
    if (const auto refusal = entry.find("refusal")) added.refusal = refusal->string();
  }
  return cases;
}

void expect_eager_results(const Case& entry, const Sample& sample, const Graph& graph,
                          const std::vector<HostTensor>& results) {
  ASSERT_EQ(sample.expected.size(), graph.outputs.size() + graph.inputs.size());
  auto result = results.begin();
  for (std::size_t k = 0; k < sample.expected.size(); ++k) {
    const std::size_t input = k - graph.outputs.size();
    const bool untouched = k >= graph.outputs.size() && graph.inputs[input].updated == kNoNode;
    const std::string wrong =
        difference(untouched ? sample.inputs[input] : *result++, sample.expected[k]);
    if (wrong.empty()) continue;
    ADD_FAILURE() << entry.name << " at dims " << testing::PrintToString(sample.dims) << ", "
                  << sample.expected[k].label << ": " << wrong;
  }
}

}  // namespace ks::test
