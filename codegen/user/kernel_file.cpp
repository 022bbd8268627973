#include "codegen/user/kernel_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "codegen/descriptor/dtype_names.h"
#include "codegen/descriptor/size_parser.h"
#include "codegen/descriptor/spelling.h"

namespace ks {
namespace descriptor {
namespace {

constexpr std::int64_t kKernelFileVersion = 1;
constexpr JsonLimits kKernelFileLimits = {.bytes = 1 << 20, .values = 100'000};
constexpr std::size_t kMostParameters = 64;
constexpr std::size_t kMostValues = 4096;
constexpr std::size_t kLongestList = 256;

constexpr auto kReservedNames = std::to_array<std::string_view>(
    {"and", "or", "not", "min", "max", "defined", kSchedule, kOverlap});

// The store's key would miss what these bring in, and a snapshot would lack it.
constexpr auto kIncludeOptions = std::to_array<std::string_view>(
    {"-I", "--include", "-include", "-isystem", "-iquote", "-idirafter", "-imacros", "--pre-inc"});

std::vector<Cursor> short_list(const Cursor& root, std::string_view key) {
  const auto list = root.find(key);
  if (!list) return {};
  std::vector<Cursor> items = list->items_or_self();
  if (items.size() > kLongestList) list->fail(fmt::format("there may be at most {}", kLongestList));
  return items;
}

std::vector<Cursor> members_at(const Cursor& root, std::string_view key) {
  const auto object = root.find(key);
  return object ? object->members() : std::vector<Cursor>();
}

// It goes into a line of source, or onto a command line.
std::string read_line(const Cursor& value) {
  const std::string& text = value.string();
  if (text.empty() || std::ranges::any_of(text, [](unsigned char c) { return c < ' '; })) {
    value.fail("expected text on one line");
  }
  return text;
}

Formula read_formula(const Cursor& value) {
  return {value.path(), value.is_string() ? value.string() : std::to_string(value.integer())};
}

std::vector<Formula> read_formulas(const Cursor& root, std::string_view key) {
  std::vector<Formula> formulas;
  for (const Cursor& item : short_list(root, key)) formulas.push_back(read_formula(item));
  return formulas;
}

std::optional<Formula> find_formula(const Cursor& root, std::string_view key) {
  const auto value = root.find(key);
  return value ? std::optional(read_formula(*value)) : std::nullopt;
}

std::vector<Formula> read_extents(const Cursor& root, std::string_view key) {
  const Cursor list = root[key];
  std::vector<Formula> extents = read_formulas(root, key);
  if (extents.empty() || extents.size() > 3) list.fail("expected one to three sizes: x, y and z");
  return extents;
}

std::int64_t read_parameter_value(const Cursor& value) {
  if (value.is_scalar() && value.scalar().dtype() == DType::Bool) return value.boolean();
  if (!value.is_scalar()) value.fail_type("an integer, true or false");
  return value.integer();
}

void read_parameter(const Cursor& member, KernelFile& file) {
  const std::string& name = member.key();
  if (!is_identifier(name) || std::ranges::any_of(name, [](char c) { return c & 0x80; })) {
    member.fail("a parameter's name is made of ASCII letters, digits and _, with no digit first");
  }
  if (std::ranges::count(kReservedNames, name) > 0) member.fail("this name is reserved");
  std::vector<std::int64_t> values;
  for (const Cursor& value : member.items_or_self()) values.push_back(read_parameter_value(value));
  if (values.empty() || values.size() > kMostValues) {
    member.fail(fmt::format("expected from 1 to {} values", kMostValues));
  }
  file.defaults[name] = values.front();
  std::ranges::sort(values);
  if (const auto twice = std::ranges::adjacent_find(values); twice != values.end()) {
    member.fail(fmt::format("{} is listed twice", *twice));
  }
  file.space.push_back({name, std::move(values)});
}

std::string read_option(const Cursor& value) {
  const std::string option = read_line(value);
  const auto starts_it = [&](std::string_view start) { return option.starts_with(start); };
  if (!starts_it("-")) value.fail("an option starts with -, and holds its value: \"-DNAME=1\"");
  if (std::ranges::any_of(kIncludeOptions, starts_it)) {
    value.fail("list folders under \"include\", so that a change to a header is noticed");
  }
  if (option.ends_with("=native")) {
    value.fail("the device's instruction set is chosen already, and is part of the store's key");
  }
  return option;
}

// "0.5" is no expression, but people write it as one.
std::optional<double> float_literal(const Cursor& value) {
  if (value.is_scalar() || value.is_named_float()) return value.scalar().real();
  const std::string& text = value.string();
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole_text = error == std::errc() && end == text.data() + text.size();
  return is_whole_text && !is_identifier(text) ? std::optional(number) : std::nullopt;
}

KernelFile::Argument read_argument(const Cursor& item) {
  using Kind = KernelFile::Argument::Kind;
  if (item.is_string()) return {Kind::Tensor, read_formula(item)};
  if (item.is_scalar() || item.is_list() || item.is_null() || item.members().size() != 1) {
    item.fail_type(R"(a tensor's name, or a type and a value, such as {"int32": "n"})");
  }
  const Cursor value = item.members().front();
  if (value.key() == "scratch") return {Kind::Scratch, read_formula(value)};

  const Json name{.kind = Json::Kind::String, .text = value.key()};
  const DType dtype = read_dtype(Cursor(name, value.path()));
  if (is_floating(dtype)) {
    if (const auto number = float_literal(value))
      return {Kind::Number, {value.path()}, dtype, Scalar::from_real(dtype, *number)};
    if (is_storage(dtype)) value.fail_type("a number, since this type cannot be an expression");
  }
  if (value.is_string()) return {Kind::Number, read_formula(value), dtype};
  return {Kind::Number, {value.path(), std::to_string(read_parameter_value(value))}, dtype};
}

Tolerance read_tolerance(const Cursor& member) {
  member.allow_keys({"rtol", "atol"});
  const auto read = [&](std::string_view key) {
    const auto value = member.find(key);
    const double number = value ? value->scalar().real() : 0;
    if (!std::isfinite(number) || number < 0) value->fail("expected a finite number, from 0 up");
    return number;
  };
  return {read("rtol"), read("atol")};
}

Target::Kind read_target(const Cursor& value) {
  const std::string name = lower_case(value.string());
  if (name != "cuda" && name != "cpu") value.fail_type(R"("cuda" or "cpu")");
  return name == "cuda" ? Target::Kind::Cuda : Target::Kind::Cpu;
}

void read_launch(const Cursor& root, KernelFile& file) {
  const auto forbid = [&](std::initializer_list<std::string_view> keys, std::string_view target) {
    for (const std::string_view key : keys) {
      if (const auto value = root.find(key)) value->fail(fmt::format("this is for {}", target));
    }
  };
  file.grid = read_extents(root, "grid");
  if (file.target == Target::Kind::Cuda) {
    forbid({"tile", "threads"}, "the CPU");
    file.block = read_extents(root, "block");
    if (root.find("cluster")) file.cluster = read_extents(root, "cluster");
    file.shared_bytes = find_formula(root, "shared_bytes");
  } else {
    forbid({"block", "cluster", "shared_bytes"}, "CUDA");
    if (file.grid.size() > 1) root["grid"].fail("on the CPU this is one size: the count of tasks");
    file.tile = find_formula(root, "tile");
    file.threads = find_formula(root, "threads");
  }
  root["arguments"].items();
  for (const Cursor& item : short_list(root, "arguments"))
    file.arguments.push_back(read_argument(item));
}

KernelFile read_kernel_file(const Cursor& root) {
  if (const std::int64_t version = root["version"].integer(); version != kKernelFileVersion) {
    root["version"].fail(
        fmt::format("this Kernsmith reads version {}, not {}", kKernelFileVersion, version));
  }
  if (root.find("outputs") && !root.find("source"))
    root.fail("this is a descriptor, and a kernel file is needed");
  root.allow_keys({"version",    "target",       "source", "entry",      "include",   "options",
                   "parameters", "restrictions", "guards", "alignments", "grid",      "block",
                   "cluster",    "shared_bytes", "tile",   "threads",    "arguments", "zeroed",
                   "tolerances", "inputs",       "answers"});

  KernelFile file{.target = read_target(root["target"]),
                  .source = read_line(root["source"]),
                  .entry = read_line(root["entry"]),
                  .restrictions = read_formulas(root, "restrictions"),
                  .guards = read_formulas(root, "guards")};
  for (const Cursor& item : short_list(root, "include"))
    file.include_folders.push_back(read_line(item));
  for (const Cursor& item : short_list(root, "options")) file.options.push_back(read_option(item));
  for (const Cursor& member : members_at(root, "parameters")) {
    if (file.space.size() == kMostParameters)
      member.fail(fmt::format("there may be at most {} parameters", kMostParameters));
    read_parameter(member, file);
  }
  read_launch(root, file);
  for (const Cursor& member : members_at(root, "alignments"))
    file.alignments[member.key()] = read_formula(member);
  for (const Cursor& item : short_list(root, "zeroed")) file.zeroed.push_back(item.string());
  for (const Cursor& member : members_at(root, "tolerances"))
    file.tolerances[member.key()] = read_tolerance(member);
  for (const Cursor& member : members_at(root, "inputs"))
    file.inputs[member.key()] = read_line(member);
  for (const Cursor& member : members_at(root, "answers"))
    file.answers[member.key()] = read_line(member);
  return file;
}

}  // namespace
}  // namespace descriptor

std::vector<const Formula*> KernelFile::formulas() const {
  std::vector<const Formula*> all;
  for (const auto* list : {&restrictions, &guards, &grid, &block, &cluster}) {
    for (const Formula& formula : *list) all.push_back(&formula);
  }
  for (const auto* formula : {&shared_bytes, &tile, &threads}) {
    if (*formula) all.push_back(&**formula);
  }
  for (const auto& [tensor, formula] : alignments) all.push_back(&formula);
  for (const Argument& argument : arguments) {
    if (argument.kind != Argument::Kind::Tensor && !argument.literal)
      all.push_back(&argument.value);
  }
  return all;
}

KernelFile parse_kernel_file(std::string_view text) {
  return descriptor::without_root_name([&] {
    const descriptor::Json json = descriptor::parse_json(text, descriptor::kKernelFileLimits);
    return descriptor::read_kernel_file(descriptor::Cursor(json));
  });
}

}  // namespace ks
