#include "codegen/user/user_schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "codegen/schedules/rules.h"
#include "codegen/user/entry_point.h"
#include "codegen/user/user_launch.h"

namespace ks {
namespace {

SearchSpace user_space(const Problem& problem) { return problem.kernel.user->file.space; }

Config user_default(const Problem& problem, Variant /*variant*/) {
  return problem.kernel.user->file.defaults;
}

std::string user_objection(const Problem& problem, const Config& config) try {
  const UserKernel& kernel = *problem.kernel.user;
  // Algebra on constants is quick, and a search asks of many thousands of configs.
  const DimValues values = evaluate(kernel.sizes, problem.sizes);
  const std::vector<Expr> sizes(values.begin(), values.end());
  const UserLaunch launch = launch_of(kernel, config, problem.target, sizes, problem.sizes);
  return launch.conditions.empty() ? "" : launch.conditions.front().message;
} catch (const std::invalid_argument& error) {
  return error.what();
}

// The alignment that the file states for its largest input says how wide its loads are.
std::string widest_load(const Problem& problem, const std::vector<int>& alignments) {
  const UserKernel& kernel = *problem.kernel.user;
  const std::vector<KernelBuffer>& buffers = problem.kernel.buffers;
  const auto largest = std::ranges::max_element(buffers, {}, [&](const KernelBuffer& buffer) {
    return std::pair(buffer.read, buffer.size.evaluate(problem.sizes) * size_of(buffer.dtype));
  });
  const auto binding = largest - buffers.begin();
  if (!kernel.file.alignments.contains(kernel.tensors[binding].name))
    return std::string(name_of(largest->dtype));
  return fmt::format("{}x{}", name_of(largest->dtype),
                     alignments[binding] / size_of(largest->dtype));
}

// Small tensors make one tile, since waking a thread would cost more than their work.
Expr default_tile(const Kernel& kernel, const Expr& tasks) {
  constexpr std::int64_t kBytesInATile = 16 << 10, kMostTiles = 256;
  Expr bytes = 0;
  for (const KernelBuffer& buffer : kernel.buffers)
    bytes = bytes + buffer.size * size_of(buffer.dtype);
  return ceil_div(tasks, min(max(floor_div(bytes, kBytesInATile), 1), kMostTiles));
}

RenderedKernel render_nothing(const Problem& problem) {
  return {.source = empty_kernel(problem.target.kind),
          .alignments = std::vector<int>(problem.kernel.buffers.size(), 1),
          .schedule = "user"};
}

}  // namespace

const ScheduleRules kUserRules = {user_space, user_default, user_objection, nullptr};

RenderedKernel render_user(const Problem& problem, const Config& config) {
  const UserKernel& kernel = *problem.kernel.user;
  // A bundle's architectures all have the same steps.
  if (kernel.file.target != problem.target.kind) return render_nothing(problem);

  UserLaunch launch = launch_of(kernel, config, problem.target, kernel.sizes, problem.sizes);
  if (!problem.target.is_cuda() && !kernel.file.tile)
    launch.launch.tile = default_tile(problem.kernel, launch.launch.tasks.x);
  const std::string entry = entry_for(kernel.file, config);
  const std::string title =
      config.empty() ? kernel.path : fmt::format("{}, with {}", kernel.path, to_string(config));
  RenderedKernel rendered{.source = translation_unit(kernel, config, entry),
                          .launches = {std::move(launch.launch)},
                          .scratch_bytes = launch.scratch_bytes,
                          .alignments = launch.alignments,
                          .vector_type = widest_load(problem, launch.alignments),
                          .schedule = "user"};
  rendered.user = std::make_shared<UserUnit>(UserUnit{kernel.code, entry, title});
  for (const Requirement& condition : launch.conditions)
    rendered.guards.push_back(condition.must_be_zero);
  return rendered;
}

RenderedKernel render_user_general(const Problem& problem) {
  const UserKernel& kernel = *problem.kernel.user;
  if (kernel.has_fallback()) return render_nothing(problem);
  RenderedKernel rendered = render_user(problem, kernel.file.defaults);
  rendered.guards.clear();
  return rendered;
}

}  // namespace ks
