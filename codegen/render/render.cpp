#include "codegen/render/render.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "codegen/render/legality.h"
#include "codegen/schedules/products/experts.h"
#include "codegen/schedules/products/parts.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/user/user_kernel.h"
#include "codegen/user/user_schedule.h"

namespace ks {
namespace {

constexpr std::size_t kAll = 64;

std::vector<const ScheduleRules*> schedules_for(const Problem& problem, Variant variant,
                                                std::size_t most) {
  const Kernel& kernel = problem.kernel;
  if (kernel.user) return {&kUserRules};
  if (kernel.product || kernel.attention) return product_schedules(problem, variant, most);
  if (kernel.kind == KernelKind::Repack) return {&kRepackRules};
  if (kernel.kind == KernelKind::Sort) return {&kSortRules};
  if (kernel.kind == KernelKind::Map) return {&kMapRules};
  return {kernel.kind == KernelKind::Transpose ? &kTransposeRules : &kReductionRules};
}

const ScheduleRules& default_rules(const Problem& problem, Variant variant = Variant::Guarded) {
  return *schedules_for(problem, variant, 1).front();
}

SearchSpace space_of(const Problem& problem, const ScheduleRules& rules) {
  SearchSpace space = rules.search_space(problem);
  if (const auto number = schedule_number(rules))
    space.push_back({std::string(kSchedule), {*number}});
  return space;
}

// Winners from the first release name no schedule, and are known by their parameters.
bool is_for(const SearchSpace& space, const Config& config) {
  const auto named = config.find(kSchedule);
  if (space.empty() || space.back().name != kSchedule) return true;
  if (named != config.end()) return named->second == space.back().values[0];
  return config.size() - config.count(kOverlap) + 1 == space.size() &&
         std::all_of(space.begin(), space.end() - 1,
                     [&](const Parameter& parameter) { return config.contains(parameter.name); });
}

struct Match {
  const ScheduleRules* rules = nullptr;  // Null if it is for no schedule that applies.
  SearchSpace space;
};

Match match(const Problem& problem, const Config& config) {
  // Finding out what else applies takes time, and most configs are for the default.
  for (const std::size_t most : {std::size_t{1}, kAll}) {
    for (const ScheduleRules* rules : schedules_for(problem, Variant::Guarded, most)) {
      if (SearchSpace space = space_of(problem, *rules); is_for(space, config))
        return {rules, std::move(space)};
    }
  }
  return {};
}

Config default_of(const Problem& problem, const ScheduleRules& rules, Variant variant) {
  Config config = rules.default_config(problem, variant);
  if (const auto number = schedule_number(rules)) config.emplace(kSchedule, *number);
  return config;
}

std::string objection_to_values(const SearchSpace& space, const Config& config) {
  std::vector<std::string> names;
  for (const Parameter& parameter : space) names.push_back(parameter.name);
  for (const auto& [name, value] : config) {
    if (std::count(names.begin(), names.end(), name) == 0) {
      return fmt::format("there is no parameter '{}'; this kernel has {}", name,
                         fmt::join(names, ", "));
    }
  }
  for (const auto& [name, values] : space) {
    if (name == kSchedule) continue;
    const auto given = config.find(name);
    if (given == config.end() || std::count(values.begin(), values.end(), given->second) == 0) {
      return fmt::format("{} must be one of {}", name, fmt::join(values, ", "));
    }
  }
  return {};
}

std::string objection_within(const Problem& problem, const ScheduleRules& rules,
                             const SearchSpace& space, const Config& config) {
  if (const auto overlap = config.find(kOverlap); overlap != config.end() && can_overlap(problem)) {
    return overlap->second == 1 ? objection_within(problem, rules, space, without_overlap(config))
                                : fmt::format("{} can only be 1", kOverlap);
  }
  const std::string objection = objection_to_values(space, config);
  return objection.empty() ? rules.objection_to(problem, config) : objection;
}

std::string objection_by(const Problem& problem, const Match& found, const Config& config) {
  if (found.rules != nullptr) return objection_within(problem, *found.rules, found.space, config);
  std::vector<std::string> names;
  for (const ScheduleRules* each : schedules_for(problem, Variant::Guarded, kAll))
    names.push_back(value_text(kSchedule, schedule_number(*each).value()));
  return fmt::format("schedule must be one of {}", fmt::join(names, ", "));
}

// A kernel's config is for its first product. It serves the other parts too, wherever it is legal.
Chosen choose_for_part(const Problem& part, const Config& config, Variant variant) {
  if (variant == Variant::Guarded) {
    const Match found = match(part, config);
    if (found.rules != nullptr && objection_by(part, found, config).empty())
      return {found.rules, config};
  }
  const ScheduleRules& rules = default_rules(part, variant);
  return {&rules, default_of(part, rules, variant)};
}

std::int64_t bytes_of_buffers(const Problem& problem) {
  std::int64_t total = 0;
  for (const KernelBuffer& buffer : problem.kernel.buffers) {
    const std::int64_t elements = std::max<std::int64_t>(buffer.size.evaluate(problem.sizes), 0);
    total += elements * size_of(buffer.dtype) * (buffer.read + buffer.written);
  }
  return total;
}

RenderedKernel render_variant(const ScheduledProblem& scheduled, const ScheduleRules& rules,
                              const Config& config, Variant variant) {
  const Problem& problem = scheduled.whole();
  KernelWriter writer(problem, variant);
  if (config.contains(kOverlap)) writer.overlap_earlier_launch();
  Code body;
  const auto choose = [&](const Problem& part) { return choose_for_part(part, config, variant); };
  Schedule schedule = scheduled.write(writer, body, [&](Code& code) {
    return is_one_part(writer.kernel()) ? rules.write(writer, config, code)
                                        : write_parts(writer, choose, code);
  });
  RenderedKernel rendered = writer.finish(std::move(schedule), body);
  const auto number = schedule_number(rules);
  rendered.schedule = number ? schedule_name(*number).value() : kind_name(problem.kernel);
  return rendered;
}

}  // namespace

std::string_view kind_name(const Kernel& kernel) {
  if (kernel.user) return "user";
  if (kernel.product) return "product";
  if (kernel.attention) return "attention";
  if (kernel.kind == KernelKind::Repack) return "repack";
  if (kernel.kind == KernelKind::Sort) return "sort";
  if (kernel.kind == KernelKind::Map) return "map";
  if (kernel.kind == KernelKind::Transpose) return "transpose";
  if (kernel.has(ValueKind::Scan)) return "scan";
  return kernel.kind == KernelKind::Row ? "row" : "column";
}

std::vector<int> dims_of(const Kernel& kernel) {
  std::vector<int> ids;
  for (const Expr& dim : dim_variables(kernel)) ids.push_back(dim.as_atom()->id);
  return ids;
}

std::vector<Expr> bucket_sizes(const Kernel& kernel) {
  if (!kernel.user) return dim_variables(kernel);
  return kernel.user->data_dims ? Shape() : kernel.shape;
}

std::int64_t bytes_moved(const Problem& problem) {
  const Kernel& kernel = problem.kernel;
  if (kernel.user) return bytes_of_buffers(problem);
  std::map<std::pair<int, bool>, double> by_buffer_and_direction;
  for (const Kernel* member : kernel.members()) {
    for (const Access& access : member->accesses()) {
      const KernelBuffer& buffer = kernel.buffers[access.buffer];
      const double whole =
          static_cast<double>(std::max<std::int64_t>(buffer.size.evaluate(problem.sizes), 0)) *
          size_of(buffer.dtype);
      double& bytes = by_buffer_and_direction[{access.buffer, access.load == kNoValue}];
      bytes = std::min(bytes + member->footprint(access, problem.sizes), whole);
    }
  }
  double total = 0;
  for (const auto& [key, bytes] : by_buffer_and_direction) total += bytes;
  return static_cast<std::int64_t>(total);
}

std::vector<SearchSpace> search_spaces(const Problem& problem) {
  return Legality(problem).spaces();
}

SearchSpace search_space(const Problem& problem) {
  const ScheduledProblem scheduled(problem);
  return space_of(*scheduled, default_rules(*scheduled));
}

Config default_config(const Problem& problem) {
  const ScheduledProblem scheduled(problem);
  return default_of(*scheduled, default_rules(*scheduled), Variant::Guarded);
}

std::vector<Config> default_configs(const Problem& problem) {
  const ScheduledProblem scheduled(problem);
  std::vector<Config> configs;
  for (const ScheduleRules* rules : schedules_for(*scheduled, Variant::Guarded, kAll))
    configs.push_back(default_of(*scheduled, *rules, Variant::Guarded));
  return configs;
}

bool can_overlap(const Problem& problem) { return problem.target.sm >= 90 && !problem.kernel.user; }

Config promising_config(const Problem& problem) {
  const ScheduledProblem scheduled(problem);
  const auto promising = default_rules(*scheduled).promising;
  Config config = promising != nullptr ? promising(*scheduled) : Config();
  config.merge(default_config(problem));
  return config;
}

Legality::Legality(const Problem& problem)
    : scheduled_(std::make_shared<ScheduledProblem>(problem)),
      problem_(**scheduled_),
      schedules_(schedules_for(problem_, Variant::Guarded, kAll)) {
  for (const ScheduleRules* rules : schedules_) spaces_.push_back(space_of(problem_, *rules));
}

std::string Legality::objection_to(const Config& config) const {
  for (std::size_t i = 0; i < schedules_.size(); ++i) {
    if (is_for(spaces_[i], config))
      return objection_within(problem_, *schedules_[i], spaces_[i], config);
  }
  return objection_by(problem_, {}, config);
}

std::string objection_to(const Problem& problem, const Config& config) {
  const ScheduledProblem scheduled(problem);
  return objection_by(*scheduled, match(*scheduled, config), config);
}

std::string objection_to_rendering(const Problem& problem, const Config& config) {
  const auto& user = problem.kernel.user;
  return user ? objection_to_values(user->file.space, config) : objection_to(problem, config);
}

RenderedKernel render(const Problem& problem, const Config& config) {
  const ScheduledProblem scheduled(problem);
  const Match found = match(*scheduled, config);
  const std::string objection = problem.kernel.user ? objection_to_values(found.space, config)
                                                    : objection_by(*scheduled, found, config);
  if (found.rules == nullptr || !objection.empty()) {
    throw std::invalid_argument(
        fmt::format("config '{}' is not legal: {}", to_string(config), objection));
  }
  if (problem.kernel.user) return render_user(problem, config);
  return render_variant(scheduled, *found.rules, config, Variant::Guarded);
}

RenderedKernel render_general(const Problem& problem) {
  if (problem.kernel.user) return render_user_general(problem);
  const ScheduledProblem scheduled(problem);
  const ScheduleRules& rules = default_rules(*scheduled, Variant::General);
  return render_variant(scheduled, rules, default_of(*scheduled, rules, Variant::General),
                        Variant::General);
}

}  // namespace ks
