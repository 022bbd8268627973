#include "codegen/user/entry_point.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/render/launch.h"
#include "codegen/user/tokens.h"

namespace ks {
namespace {

constexpr std::string_view kMisfitStart = "misfit: ", kMisfitEnd = ".";
constexpr std::string_view kParameterList = "kernsmith_entry::Parameters<";

std::string macro_value(std::int64_t value) {
  return value < 0 ? fmt::format("({})", value) : std::to_string(value);
}

std::string assertion(std::string_view condition, std::string_view complaint) {
  return fmt::format("  static_assert(KernsmithList::{}, \"{}{}{}\");\n", condition, kMisfitStart,
                     complaint, kMisfitEnd);
}

// Tensors go by their place in the list, since their names may hold any character.
std::string check_of_argument(const UserKernel& kernel, int k) {
  const KernelFile::Argument& argument = kernel.file.arguments[k];
  const auto check = [&](std::string_view condition, std::string_view what) {
    return assertion(condition, fmt::format("arguments[{}] is {}", k, what));
  };
  const auto unlike = [](std::string_view what) {
    return fmt::format("{}, and its parameter is not: change one to match the other", what);
  };
  const auto same_float = [&](DType dtype) {
    return fmt::format("is_no_other_float({}, {})", k, info(dtype).precision);
  };
  if (argument.kind == KernelFile::Argument::Kind::Scratch)
    return check(fmt::format("is_pointer({})", k), unlike("a pointer"));
  if (argument.kind == KernelFile::Argument::Kind::Number) {
    const std::string_view family = is_floating(argument.dtype) ? "kFloat" : "kInteger";
    std::string condition =
        fmt::format("is_number({}, kernsmith_entry::{}, {})", k, family, size_of(argument.dtype));
    if (is_floating(argument.dtype))
      condition += " && KernsmithList::" + same_float(argument.dtype);
    return check(condition, unlike(name_of(argument.dtype)));
  }

  const UserKernel::Tensor& tensor = kernel.tensors[kernel.binding_of(argument.value.text)];
  std::string checks =
      check(fmt::format("is_pointer({})", k), "a tensor, and its parameter is no pointer");
  if (tensor.is_written) {
    checks += check(fmt::format("can_write({})", k), "written, and its parameter is const");
  }
  // Elements are often moved as words, but one kind of float is never meant as another.
  if (is_floating(tensor.dtype)) {
    checks += check(same_float(tensor.dtype),
                    fmt::format("a tensor of {}, and its parameter points at another kind of float",
                                name_of(tensor.dtype)));
  } else if (size_of(tensor.dtype) >= 4) {
    checks += check(
        fmt::format("can_point_at({}, kernsmith_entry::kInteger, {})", k, size_of(tensor.dtype)),
        fmt::format("a tensor of {}, and its parameter points at numbers of another size",
                    name_of(tensor.dtype)));
  }
  return checks;
}

std::string check_of_arguments(const UserKernel& kernel) {
  const int count = static_cast<int>(kernel.file.arguments.size());
  const bool has_range = kernel.file.target == Target::Kind::Cpu;
  std::string checks =
      assertion(fmt::format("kCount == {}", has_range ? count + 2 : count),
                fmt::format("arguments lists {}, and must have one for each parameter{}", count,
                            has_range ? " but the last two, which are the range of tasks" : ""));
  for (int k = 0; k < count; ++k) checks += check_of_argument(kernel, k);
  for (int k = count; has_range && k < count + 2; ++k) {
    checks += assertion(fmt::format("is_number({}, kernsmith_entry::kInteger, 8)", k),
                        "the last two parameters, the range of tasks, must be 64-bit integers");
  }
  return checks;
}

std::string cpu_entry(std::string_view entry, std::size_t count) {
  std::string arguments;
  for (std::size_t k = 0; k < count; ++k)
    arguments += fmt::format("kernsmith_entry::argument<{}>(ks_list, ks_slots), ", k);
  return fmt::format(
      "extern \"C\" __attribute__((visibility(\"default\")))\n"
      "void {0}(const unsigned long long* ks_slots, long long ks_begin, long long ks_end) {{\n"
      "  [[maybe_unused]] const decltype(kernsmith_entry::parameters_of(&{1})) ks_list{{}};\n"
      "  {1}({2}ks_begin, ks_end);\n}}\n",
      kEntryPoint, entry, arguments);
}

// What the compiler has printed between the brackets of a template, which `text` starts within.
std::string_view up_to_closing_bracket(std::string_view text) {
  int depth = 0;
  const auto end = std::ranges::find_if(
      text, [&](char c) { return (depth += (c == '<') - (c == '>')) < 0 || c == '\n'; });
  return text.substr(0, end - text.begin());
}

}  // namespace

std::string entry_for(const KernelFile& file, const Config& config) {
  std::string entry;
  std::size_t copied = 0;
  for (const Token& token : tokens_of(file.entry)) {
    const auto parameter = config.find(token.text);
    if (parameter == config.end()) continue;
    const std::size_t start = token.text.data() - file.entry.data();
    entry.append(file.entry, copied, start - copied).append(macro_value(parameter->second));
    copied = start + token.text.size();
  }
  return entry.append(file.entry, copied);
}

std::string translation_unit(const UserKernel& kernel, const Config& config,
                             std::string_view entry) {
  const UserCode& code = *kernel.code;
  const bool is_cuda = kernel.file.target == Target::Kind::Cuda;
  std::string text = "#include \"common/user/entry_point.h\"\n";
  if (is_cuda) text += "#include \"common/user/math_macros.h\"\n";
  for (const std::string& name : code.macros) {
    text += fmt::format("#define {0}{1} {2}\n#define {1} {0}{1}\n", kParameterPrefix, name,
                        macro_value(config.at(name)));
  }
  text +=
      fmt::format("// Files and options {}\n#include <{}>\n", code.digest, code.headers[0].name);
  for (const std::string& name : code.macros) text += fmt::format("#undef {}\n", name);
  text += fmt::format(
      "#line 1 \"entry\"\n"
      "template <class KernsmithList>\nstruct KernsmithCheck {{\n{}}};\n"
      "template struct KernsmithCheck<decltype(kernsmith_entry::parameters_of(&{}))>;\n",
      check_of_arguments(kernel), entry);
  return is_cuda ? text : text + cpu_entry(entry, kernel.file.arguments.size());
}

std::optional<std::string> misfit_in(std::string_view log) {
  const std::size_t error = log.find("error");
  const std::size_t start = log.find(kMisfitStart);
  const std::size_t list = log.find(kParameterList);
  if (error > start || start > log.find('\n', error) || std::max(start, list) == log.npos)
    return std::nullopt;
  const std::string_view complaint = log.substr(start + kMisfitStart.size());
  return fmt::format("{}. The entry point takes ({})",
                     complaint.substr(0, complaint.find(kMisfitEnd)),
                     up_to_closing_bracket(log.substr(list + kParameterList.size())));
}

std::string empty_kernel(Target::Kind target) {
  return fmt::format("extern \"C\" {}void {}() {{}}\n",
                     target == Target::Kind::Cuda ? "__global__ " : "", kEntryPoint);
}

}  // namespace ks
