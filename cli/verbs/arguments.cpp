#include "cli/verbs/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "cli/io/files.h"
#include "cli/io/tensor_file.h"
#include "cli/text/units.h"
#include "codegen/descriptor/descriptor.h"
#include "codegen/descriptor/limits.h"
#include "codegen/user/kernel_file.h"
#include "runtime/bundle/export_folder.h"
#include "runtime/bundle/format.h"
#include "runtime/device/device.h"
#include "runtime/program/call_checks.h"
#include "runtime/support/log.h"
#include "runtime/support/system.h"
#include "runtime/user/includes.h"

namespace ks::cli {
namespace {

Descriptor read_descriptor(const std::string& path) {
  if (is_file(path + "/" + kExportedBundle)) {
    const std::string text = read_bundle(files_at(path).bundle).descriptor;
    return {path, text, at_place(path, [&] { return parse_descriptor(text); })};
  }
  return at_place(path, [&] {
    if (names_a_checkpoint(path) && !path.ends_with(".json")) {
      throw std::invalid_argument(
          "this holds tensors, and a descriptor is needed: give `run` one, and this as --input");
    }
    Descriptor loaded{.path = path, .text = read_file(path, descriptor::kMostBytes)};
    if (bundle_format::has_magic(loaded.text)) {
      throw std::invalid_argument("this is a bundle, and a descriptor is needed");
    }
    if (names_source(path)) {
      throw std::invalid_argument(
          "this is source: give a descriptor, and with --kernel a kernel file that names this one");
    }
    loaded.graph = parse_descriptor(loaded.text);
    return loaded;
  });
}

}  // namespace

Descriptor Descriptor::load(const std::string& path, std::span<const std::string> kernel_files) {
  Descriptor loaded = read_descriptor(path);
  loaded.kernels = take_snapshots(kernel_files);
  return loaded;
}

Translation Descriptor::translate(const Target& target) const {
  return ks::translate(text, kernels, target);
}

void Descriptor::warn_if_no_kernel_for(const DeviceInfo& device) const {
  const auto fits = [&](const KernelSnapshot& kernel) {
    return at_place(kernel.path, [&] { return parse_kernel_file(kernel.text).target; }) ==
           device.target.kind;
  };
  if (kernels.empty() || std::ranges::any_of(kernels, fits)) return;
  warn(
      fmt::format("{} is not used {}", kernels.front().path,
                  device.target.is_cuda()
                      ? "on a GPU, since its target is \"cpu\". It needs --device cpu"
                      : "on the CPU, since its target is \"cuda\". It needs --device cuda or sim"));
}

std::map<std::size_t, std::string> resolve(std::string_view flag, const Assignments& assignments,
                                           std::span<const std::string> names) {
  std::map<std::size_t, std::string> values;
  for (const std::string& assignment : assignments) {
    const auto reject = [&](const std::string& cause) {
      throw std::invalid_argument(fmt::format("{} {}: {}", flag, assignment, cause));
    };
    const std::size_t sign = assignment.find('=');
    if (sign == std::string::npos || sign + 1 == assignment.size()) reject("expected NAME=VALUE");
    const std::string name = assignment.substr(0, sign);
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      reject(fmt::format("unknown name '{}'; {}", name,
                         names.empty() ? "there are none" : "valid names: " + join(names)));
    }
    if (!values.emplace(found - names.begin(), assignment.substr(sign + 1)).second) {
      reject(fmt::format("'{}' is given twice", name));
    }
  }
  return values;
}

std::int64_t parse_integer(const std::string& text) {
  std::int64_t value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last) {
    throw std::invalid_argument(fmt::format("'{}' is not a 64-bit integer", text));
  }
  return value;
}

DimSolver solver_for(const Graph& graph, const Assignments& dims) {
  DimSolver solver(graph.dims);
  for (const auto& given : resolve("--dim", dims, names_of(graph.dims))) {
    const std::string& name = graph.dims[given.first].name;
    solver.set(name, at_place("--dim " + name, [&] { return parse_integer(given.second); }));
  }
  return solver;
}

DimValues choose_dims(const Descriptor& descriptor, const Assignments& dims) {
  return at_place(descriptor.path, [&] {
    DimValues values = solver_for(descriptor.graph, dims).solve_or_opt();
    check_requirements(descriptor.graph, values);
    return values;
  });
}

DimValues choose_dims(const Descriptor& descriptor, const Assignments& dims, const Target& target) {
  DimValues wanted = choose_dims(descriptor, dims);
  if (descriptor.kernels.empty()) return wanted;
  const Translation translation = descriptor.translate(target);
  DimValues chosen = dims_to_check_at(translation, wanted);
  check_requirements(translation.graph, chosen);
  return chosen;
}

}  // namespace ks::cli
