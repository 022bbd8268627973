#include "codegen/render/render.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "codegen/render/legality.h"
#include "codegen/skeletons/skeleton.h"

namespace ks {
namespace {

const SkeletonRules& rules_for(const Problem& problem, Variant variant = Variant::Guarded) {
  const Kernel& kernel = problem.kernel;
  if (kernel.product) return product_rules(problem, variant);
  if (kernel.skeleton == Skeleton::Map) return kMapRules;
  return kernel.skeleton == Skeleton::Transpose ? kTransposeRules : kReductionRules;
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
    const auto given = config.find(name);
    if (given == config.end() || std::count(values.begin(), values.end(), given->second) == 0) {
      return fmt::format("{} must be one of {}", name, fmt::join(values, ", "));
    }
  }
  return {};
}

RenderedKernel render_variant(const Problem& problem, const Config& config, Variant variant) {
  KernelWriter writer(problem, variant);
  Code body;
  Schedule schedule = rules_for(problem, variant).write(writer, config, body);
  return writer.finish(std::move(schedule), body);
}

}  // namespace

std::string_view skeleton_name(const Kernel& kernel) {
  if (kernel.product) return kernel.product->is_attention() ? "attention" : "product";
  if (kernel.skeleton == Skeleton::Map) return "map";
  if (kernel.skeleton == Skeleton::Transpose) return "transpose";
  if (kernel.has(ValueKind::Scan)) return "scan";
  return kernel.skeleton == Skeleton::Row ? "row" : "column";
}

std::vector<int> dims_of(const Kernel& kernel) {
  std::vector<int> ids;
  for (const Expr& dim : dim_variables(kernel)) ids.push_back(dim.as_atom()->id);
  return ids;
}

std::int64_t bytes_moved(const Problem& problem) {
  const Kernel& kernel = problem.kernel;
  std::map<std::pair<int, bool>, double> by_buffer_and_direction;
  for (const Access& access : kernel.accesses()) {
    const KernelBuffer& buffer = kernel.buffers[access.buffer];
    const double whole =
        static_cast<double>(std::max<std::int64_t>(buffer.size.evaluate(problem.sizes), 0)) *
        size_of(buffer.dtype);
    double& bytes = by_buffer_and_direction[{access.buffer, access.load == kNoValue}];
    bytes = std::min(bytes + kernel.footprint(access, problem.sizes), whole);
  }
  double total = 0;
  for (const auto& [key, bytes] : by_buffer_and_direction) total += bytes;
  return static_cast<std::int64_t>(total);
}

SearchSpace search_space(const Problem& problem) {
  return rules_for(problem).search_space(problem);
}

Config default_config(const Problem& problem) {
  return rules_for(problem).default_config(problem, Variant::Guarded);
}

Config hunch_config(const Problem& problem) {
  const auto hunch = rules_for(problem).hunch;
  Config config = hunch != nullptr ? hunch(problem) : Config();
  config.merge(default_config(problem));
  return config;
}

Legality::Legality(const Problem& problem)
    : problem_(problem), rules_(rules_for(problem)), space_(rules_.search_space(problem)) {}

std::string Legality::objection_to(const Config& config) const {
  const std::string objection = objection_to_values(space_, config);
  return objection.empty() ? rules_.objection_to(problem_, config) : objection;
}

std::string objection_to(const Problem& problem, const Config& config) {
  return Legality(problem).objection_to(config);
}

RenderedKernel render(const Problem& problem, const Config& config) {
  if (const std::string objection = objection_to(problem, config); !objection.empty()) {
    throw std::invalid_argument(
        fmt::format("config '{}' is not legal: {}", to_string(config), objection));
  }
  return render_variant(problem, config, Variant::Guarded);
}

RenderedKernel render_general(const Problem& problem) {
  return render_variant(
      problem, rules_for(problem, Variant::General).default_config(problem, Variant::General),
      Variant::General);
}

}  // namespace ks
