#include "kernsmith/builder.h"

#include <fmt/format.h>

#include <cmath>

#include "convert.h"

namespace kernsmith::inline v2 {
namespace {

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    json += byte < ' ' || c == '"' || c == '\\' ? fmt::format("\\u{:04x}", byte) : std::string{c};
  }
  return json + '"';
}

// It keeps a point or an exponent, because 2.0 and 2 promote differently.
std::string json_real(double number) {
  if (std::isnan(number)) return json_string("nan");
  if (std::isinf(number)) return json_string(number < 0 ? "-inf" : "inf");
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string json_lines(const std::vector<std::string>& entries) {
  return entries.empty() ? "" : fmt::format("\n    {}\n  ", fmt::join(entries, ",\n    "));
}

}  // namespace

Value::Value(double number) : json_(json_real(number)) {}

Value::Value(DType dtype) : json_(json_string(ks::name_of(to_internal(dtype)))) {}

Value::Value(const std::string& text) : json_(json_string(text)) {}

Value::Value(const std::vector<Value>& items) {
  for (const Value& item : items) json_ += (json_.empty() ? "" : ", ") + item.json_;
  json_ = "[" + json_ + "]";
}

Builder::Builder(const std::string& name) : name_(json_string(name)) {}

std::string Builder::dim(const std::string& name, std::int64_t min, std::int64_t opt,
                         std::int64_t max) {
  dims_.push_back(json_string(name) + ": " +
                  object({{"min", min}, {"opt", opt}, {"max", max}}, {}));
  return name;
}

std::string Builder::input(const std::string& name, const Value& dtype, const Value& shape,
                           const std::vector<Attribute>& attributes) {
  inputs_.push_back(object({{"name", name}, {"dtype", dtype}, {"shape", shape}}, attributes));
  return name;
}

std::string Builder::op(const std::string& name, const Value& operands,
                        const std::vector<Attribute>& attributes) {
  std::string result = fmt::format("{}#{}", name, ops_.size());
  ops_.push_back(object({{"out", result}, {"op", name}, {"in", operands}}, attributes));
  return result;
}

std::vector<std::string> Builder::op(std::size_t results, const std::string& name,
                                     const Value& operands,
                                     const std::vector<Attribute>& attributes) {
  std::vector<std::string> names(results);
  for (std::size_t k = 0; k < results; ++k)
    names[k] = fmt::format("{}#{}.{}", name, ops_.size(), k);
  ops_.push_back(object({{"out", names}, {"op", name}, {"in", operands}}, attributes));
  return names;
}

void Builder::output(const std::string& name, const std::string& tensor,
                     const std::vector<Attribute>& attributes) {
  if (name != tensor) ops_.push_back(object({{"out", name}, {"op", "alias"}, {"in", tensor}}, {}));
  outputs_.push_back(object({{"name", name}}, attributes));
}

std::string Builder::descriptor() const {
  return fmt::format(R"({{
  "version": 1,
  "name": {},
  "dims": {{{}}},
  "inputs": [{}],
  "ops": [{}],
  "outputs": [{}]
}}
)",
                     name_, json_lines(dims_), json_lines(inputs_), json_lines(ops_),
                     json_lines(outputs_));
}

std::string Builder::object(std::vector<Attribute> members, const std::vector<Attribute>& more) {
  members.insert(members.end(), more.begin(), more.end());
  std::string json;
  for (const auto& [name, value] : members) {
    json += fmt::format("{}{}: {}", json.empty() ? "" : ", ", json_string(name), value.json_);
  }
  return "{" + json + "}";
}

}  // namespace kernsmith::inline v2
