#include "tuner/worker/edge_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "codegen/ir/kernel.h"
#include "runtime/device/sim_counters.h"

namespace ks {
namespace {

constexpr double kEdgePoints = 3000;  // The product of the dims that vary, about.
constexpr std::int64_t kSmallestEdge = 40;
constexpr std::int64_t kMostEdgeBytes = 16 << 20;
constexpr std::int64_t kLargestGranule = 1 << 12;
constexpr std::size_t kMostTestbeds = 16;

// An odd multiple of `granule` near `wanted`, or the tuned size if the dim allows none below that.
std::int64_t odd_multiple(const Dim& dim, std::int64_t tuned, std::int64_t wanted,
                          std::int64_t granule) {
  const std::int64_t size =
      (std::max(std::min(wanted, tuned - 1), dim.min) / granule | 1) * granule;
  return size >= dim.min && size <= std::min(dim.max, tuned + granule) ? size : tuned;
}

}  // namespace

EdgeCheck::EdgeCheck(Device& device, const Graph& graph, const Pipeline& pipeline, int step,
                     DimValues dims, std::uint64_t seed)
    : device_(device),
      graph_(graph),
      pipeline_(pipeline),
      step_(step),
      dims_(std::move(dims)),
      seed_(seed) {}

const UserKernel& EdgeCheck::user() const { return *pipeline_.steps[step_].kernel->user; }

Problem EdgeCheck::problem(DimValues sizes) const {
  return {*pipeline_.steps[step_].kernel, device_.target(), std::move(sizes)};
}

std::optional<DimValues> EdgeCheck::odd_sizes(const Config& config) const {
  const Kernel& kernel = *pipeline_.steps[step_].kernel;
  const auto is_allowed = [&](const DimValues& sizes) {
    const auto holds = [&](const Requirement& it) { return it.must_be_zero.evaluate(sizes) == 0; };
    return std::ranges::all_of(graph_.requirements, holds) &&
           objection_to(problem(sizes), config).empty();
  };
  const double share = 1.0 / static_cast<double>(std::max<std::size_t>(kernel.shape.size(), 1));
  const auto wanted =
      std::max<std::int64_t>(std::llround(std::pow(kEdgePoints, share)), kSmallestEdge);

  // One dim after another, since guards may ask more of some. Each gets another size, so that a
  // kernel that mixes them up is found too.
  DimValues sizes = dims_;
  for (std::size_t k = 0; k < sizes.size() && !user().data_dims; ++k) {
    for (std::int64_t granule = 1; granule <= kLargestGranule; granule *= 2) {
      DimValues trial = sizes;
      trial[k] = odd_multiple(graph_.dims[k], dims_[k], wanted + 6 * static_cast<int>(k), granule);
      if (trial[k] == dims_[k] || !is_allowed(trial)) continue;
      sizes = std::move(trial);
      break;
    }
  }
  return bytes_moved(problem(sizes)) <= kMostEdgeBytes ? std::optional(sizes) : std::nullopt;
}

// The reference runs on the same tensors, so it has its say too.
std::vector<int> EdgeCheck::least_alignments(const DimValues& sizes, const Config& config) const {
  std::vector<int> alignments = render(problem(sizes), config).alignments;
  if (!reference_) return alignments;
  std::ranges::transform(alignments, render(problem(sizes), user().file.defaults).alignments,
                         alignments.begin(), std::ranges::max);
  return alignments;
}

Testbed* EdgeCheck::testbed(Device& device, const DimValues& sizes,
                            const std::vector<int>& alignments) {
  if (testbeds_.size() == kMostTestbeds) testbeds_.clear();
  const auto [entry, is_new] = testbeds_.try_emplace({&device, sizes, alignments});
  if (!is_new) return entry->second.get();

  std::vector<Fixture> fixtures;
  try {
    fixtures = make_fixtures(graph_, sizes, pipeline_.steps[step_], seed_);
  } catch (const std::exception&) {
    return nullptr;
  }
  entry->second = std::make_unique<Testbed>(device, pipeline_, step_, sizes, alignments);
  entry->second->use(std::move(fixtures), {});
  if (reference_ && entry->second->adopt_results(user().file.defaults, *reference_))
    entry->second.reset();
  return entry->second.get();
}

bool EdgeCheck::can_simulate(const Binary& binary) try {
  if (!device_.target().is_cuda() || device_.info().estimated) return false;
  if (!simulator_) simulator_ = open_simulator_for(device_.target());
  return simulator_->load(binary) != nullptr;
} catch (const std::runtime_error&) {
  return false;  // It is missing, or lacks an instruction.
}

std::optional<std::string> EdgeCheck::complaint(const Config& config, const Binary& binary) {
  if (!reference_ && user().is_its_own_reference()) reference_ = binary;
  const std::optional<DimValues> sizes = odd_sizes(config);
  if (!sizes) return std::nullopt;
  const std::vector<int> alignments = least_alignments(*sizes, config);
  std::vector<std::string> facts;
  for (std::size_t k = 0; k < sizes->size(); ++k)
    facts.push_back(fmt::format("{}={}", graph_.dims[k].name, (*sizes)[k]));
  for (std::size_t i = 0; i < alignments.size(); ++i) {
    const std::string& name = user().tensors[i].name;
    if (user().file.alignments.contains(name))
      facts.push_back(fmt::format("'{}' aligned to just {}", name, alignments[i]));
  }
  const std::string setting =
      fmt::format("with {}, which its guards allow, ", fmt::join(facts, ", "));

  const bool simulates = can_simulate(binary) && (!reference_ || can_simulate(*reference_));
  for (Device* const device : {&device_, simulates ? simulator_.get() : nullptr}) {
    try {
      Testbed* const bed = device ? testbed(*device, *sizes, alignments) : nullptr;
      if (!bed) continue;
      const Reply reply = bed->check(config, binary);
      if (reply.status == Reply::Status::Wrong) return setting + reply.detail;
    } catch (const DeviceUnavailable&) {
      throw;
    } catch (const std::runtime_error& fault) {
      throw std::runtime_error(setting + fault.what());
    }
  }
  return std::nullopt;
}

}  // namespace ks
