#include "runtime/user/package.h"

#include <fmt/core.h>

#include <charconv>
#include <stdexcept>

namespace ks {
namespace {

// After it come numbers and texts. A number ends its line, and a text follows its length.
constexpr std::string_view kPackageMagic = "kernsmith package 1\n";

void put_number(std::string& package, std::size_t number) {
  package += fmt::format("{}\n", number);
}

void put_text(std::string& package, std::string_view text) {
  put_number(package, text.size());
  package += text;
}

// No count or length can exceed what is left.
std::size_t take_number(std::string_view& rest) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
  rest.remove_prefix(end - rest.data());
  if (error != std::errc() || !rest.starts_with('\n') || number >= rest.size())
    throw std::invalid_argument("the snapshot of a kernel's files is damaged");
  rest.remove_prefix(1);
  return number;
}

std::string take_text(std::string_view& rest) {
  const std::size_t length = take_number(rest);
  std::string text(rest.substr(0, length));
  rest.remove_prefix(length);
  return text;
}

}  // namespace

std::string pack(std::string_view descriptor, std::span<const KernelSnapshot> kernels) {
  if (kernels.empty()) return std::string(descriptor);
  std::string package(kPackageMagic);
  put_text(package, descriptor);
  for (const auto& [path, text, files, callee] : kernels) {
    for (const std::string* part : {&path, &text, &callee}) put_text(package, *part);
    put_number(package, files.size());
    for (const auto& [name, contents] : files) {
      put_text(package, name);
      put_text(package, contents);
    }
  }
  return package;
}

bool holds_source(std::string_view package) { return package.starts_with(kPackageMagic); }

Package unpack(std::string_view package) {
  if (!holds_source(package)) return {std::string(package)};
  std::string_view rest = package.substr(kPackageMagic.size());
  Package unpacked{take_text(rest)};
  while (!rest.empty()) {
    KernelSnapshot& kernel = unpacked.kernels.emplace_back();
    for (std::string* part : {&kernel.path, &kernel.text, &kernel.callee}) *part = take_text(rest);
    for (std::size_t left = take_number(rest); left > 0; --left) {
      const std::string name = take_text(rest);
      kernel.files[name] = take_text(rest);
    }
  }
  return unpacked;
}

}  // namespace ks
