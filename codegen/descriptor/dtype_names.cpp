#include "codegen/descriptor/dtype_names.h"

#include <fmt/core.h>

#include <charconv>

#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

constexpr int kMostLanes = 64;

struct Alias {
  std::string_view name;
  DType dtype;
};

// "i8" and "u8" count bits, as in safetensors and Rust, and not bytes, as in NumPy.
constexpr auto kAliases = std::to_array<Alias>({
    {"byte", DType::UInt8},      {"u8", DType::UInt8},        {"char", DType::Int8},
    {"i8", DType::Int8},         {"u16", DType::UInt16},      {"short", DType::Int16},
    {"i16", DType::Int16},       {"u32", DType::UInt32},      {"int", DType::Int32},
    {"i32", DType::Int32},       {"u64", DType::UInt64},      {"long", DType::Int64},
    {"i64", DType::Int64},       {"half", DType::Float16},    {"fp16", DType::Float16},
    {"f16", DType::Float16},     {"bf16", DType::BFloat16},   {"float", DType::Float32},
    {"fp32", DType::Float32},    {"f32", DType::Float32},     {"double", DType::Float64},
    {"fp64", DType::Float64},    {"f64", DType::Float64},     {"float8_e4m3", DType::Float8E4M3},
    {"e4m3", DType::Float8E4M3}, {"e5m2", DType::Float8E5M2}, {"e8m0", DType::Float8E8M0},
});

std::optional<DType> find_dtype(std::string_view name) {
  for (const DTypeInfo& entry : kDTypes) {
    if (entry.name == name) return entry.dtype;
  }
  for (const Alias& alias : kAliases) {
    if (alias.name == name) return alias.dtype;
  }
  return std::nullopt;
}

}  // namespace

VectorDType read_vector_dtype(const Cursor& name) {
  const std::string lowered = lower_case(name.string());
  std::string_view element = lowered;
  if (element.starts_with("torch.")) element.remove_prefix(6);
  if (const auto dtype = find_dtype(element)) return {*dtype, 0};  // A name may end in "x2".

  int lanes = 0;
  std::string_view suffix;
  const std::size_t x = element.find_last_not_of("0123456789");
  if (x != std::string_view::npos && element[x] == 'x' && x + 1 < element.size()) {
    suffix = element.substr(x);
    element = element.substr(0, x);
    std::from_chars(suffix.data() + 1, suffix.data() + suffix.size(), lanes);
    if (lanes < 1 || lanes > kMostLanes) {
      name.fail(fmt::format("a vector dtype has 1 to {} lanes", kMostLanes));
    }
  }
  if (const auto dtype = find_dtype(element)) return {*dtype, lanes};

  std::vector<std::string> valid;
  for (const DTypeInfo& entry : kDTypes) valid.push_back(fmt::format("{}{}", entry.name, suffix));
  name.fail(unknown_name("dtype", name.string(),
                         std::vector<std::string_view>(valid.begin(), valid.end())));
}

DType read_dtype(const Cursor& name) {
  const VectorDType dtype = read_vector_dtype(name);
  if (dtype.lanes != 0) name.fail("only an input may have a vector dtype");
  return dtype.element;
}

}  // namespace ks::descriptor
