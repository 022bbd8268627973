#include "runtime/user/translation.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "codegen/descriptor/descriptor.h"
#include "codegen/fusion/stages.h"
#include "codegen/ir/kernel.h"
#include "codegen/user/user_launch.h"
#include "codegen/user/user_steps.h"
#include "runtime/user/fit.h"

namespace ks {
namespace {

// All are checked, so that a mistake shows on whichever machine its author has.
std::vector<UserKernel> fit_all(std::span<const KernelSnapshot> snapshots, std::string_view callee,
                                const std::string& descriptor, const Graph& graph) {
  std::vector<UserKernel> kernels;
  for (const KernelSnapshot& snapshot : snapshots) {
    if (snapshot.callee != callee) continue;
    UserKernel kernel = fit_kernel(snapshot, descriptor, graph);
    for (const UserKernel& other : kernels) {
      if (other.file.target != kernel.file.target) continue;
      throw std::invalid_argument(
          fmt::format("{} and {} are for the same target, and each target may have one kernel file",
                      other.path, kernel.path));
    }
    kernels.push_back(std::move(kernel));
  }
  return kernels;
}

UserKernel* find_for(std::vector<UserKernel>& kernels, const Target& target) {
  const auto found = std::ranges::find(kernels, target.kind,
                                       [](const UserKernel& kernel) { return kernel.file.target; });
  return found == kernels.end() ? nullptr : &*found;
}

// A bundle's steps serve all of its architectures.
void make_room_for(const UserKernel& other, UserKernel& kernel) {
  for (std::size_t i = 0; i < kernel.tensors.size(); ++i) {
    kernel.tensors[i].is_zeroed |= other.tensors[i].is_zeroed;
    Tolerance& ours = kernel.tensors[i].tolerance;
    const Tolerance& theirs = other.tensors[i].tolerance;
    ours = {std::max(ours.relative, theirs.relative), std::max(ours.absolute, theirs.absolute)};
  }
}

// With nothing to fall back on, a call that the default config cannot serve is refused, and so
// whether it is does not depend on tuning.
void require_default_guards(const UserKernel& kernel, Graph& graph) {
  const UserLaunch launch =
      launch_of(kernel, kernel.file.defaults, kRoomiestGpu, kernel.sizes, graph.opt_dims());
  for (const auto& [must_be_zero, message] : launch.conditions)
    graph.requirements.push_back({must_be_zero, fmt::format("{}: {}", kernel.path, message)});
}

Pipeline fuse_with_callees(const Graph& graph, std::span<const KernelSnapshot> snapshots,
                           const Target& target) {
  std::map<std::pair<std::string_view, std::string_view>, std::vector<UserKernel>> fitted;
  std::vector<std::shared_ptr<const UserKernel>> by_callee(graph.callees.size());
  for (std::size_t k = 0; k < by_callee.size(); ++k) {
    const Callee& callee = graph.callees[k];
    if (callee.name.empty()) continue;
    const auto [entry, is_new] = fitted.try_emplace({callee.name, callee.descriptor});
    if (is_new) {
      entry->second =
          fit_all(snapshots, callee.name, callee.descriptor, parse_descriptor(callee.descriptor));
    }
    if (const UserKernel* const kernel = find_for(entry->second, target)) {
      const auto called = std::make_shared<UserKernel>(*kernel);
      called->sizes = callee.dims;
      by_callee[k] = called;
    }
  }
  return fuse_in_stages(graph, by_callee);
}

}  // namespace

Translation translate(const std::string& descriptor, std::span<const KernelSnapshot> kernels,
                      const Target& target, Translated purpose) {
  Translation translation{parse_descriptor(descriptor)};
  auto& [graph, pipeline] = translation;
  std::vector<UserKernel> fitted = fit_all(kernels, "", descriptor, graph);
  UserKernel* kernel = find_for(fitted, target);
  if (purpose == Translated::ForABundle && !fitted.empty()) {
    if (!kernel && fitted[0].has_fallback()) kernel = fitted.data();
    for (std::size_t k = 0; kernel && k < fitted.size(); ++k) make_room_for(fitted[k], *kernel);
  }

  if (kernel) {
    if (!kernel->has_fallback()) require_default_guards(*kernel, graph);
    pipeline = fuse_behind(std::make_shared<UserKernel>(std::move(*kernel)), graph);
  } else if (kernels.empty() || graph.callees.empty()) {
    pipeline = fuse(graph);
  } else {
    pipeline = fuse_with_callees(graph, kernels, target);
  }
  return translation;
}

const UserKernel* user_kernel_of(const Pipeline& pipeline) {
  const auto step = std::ranges::find(pipeline.steps, Step::Role::User, &Step::role);
  return step == pipeline.steps.end() ? nullptr : step->kernel->user.get();
}

DimValues dims_to_check_at(const Translation& translation, const DimValues& wanted) {
  const UserKernel* const kernel = user_kernel_of(translation.pipeline);
  if (!kernel || !kernel->data_dims) return wanted;
  const DimValues& given = *kernel->data_dims;
  for (std::size_t k = 0; k < given.size(); ++k) {
    if (wanted[k] == given[k] || wanted[k] == kernel->dims[k].opt) continue;
    throw std::invalid_argument(
        fmt::format("{}: its files have {}={}, so it cannot be checked at {}", kernel->path,
                    kernel->dims[k].name, given[k], wanted[k]));
  }
  return given;
}

}  // namespace ks
