#include "runtime/program/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "runtime/compile/build.h"
#include "runtime/program/tuning_key.h"
#include "runtime/program/winner_checks.h"
#include "runtime/support/log.h"

namespace ks {
namespace {

// A large program's store may hold thousands of winners for other sizes than opt, and each takes
// time to load. Those beyond this many are left to the background thread.
constexpr int kOtherBucketsAtStart = 32;

}  // namespace

std::shared_ptr<const StepVariant> Planner::Draft::add(Config config, RenderedKernel rendered) {
  return unbuilt.emplace_back(
      std::make_shared<StepVariant>(StepVariant{std::move(config), std::move(rendered)}));
}

Planner::Planner(const Graph& graph, const Pipeline& pipeline, Device& device,
                 const ProgramOptions& options)
    : graph_(graph),
      pipeline_(pipeline),
      device_(device.info()),
      compiler_(device.compiler()),
      loader_(&device),
      options_(options) {
  start();
}

Planner::Planner(const Graph& graph, const Pipeline& pipeline, const DeviceInfo& device,
                 const Compiler& compiler, const ProgramOptions& options)
    : graph_(graph), pipeline_(pipeline), device_(device), compiler_(compiler), options_(options) {
  start();
}

Planner::Planner(const Graph& graph, const Pipeline& pipeline, Device& device,
                 const ProgramOptions& options, Plan finished)
    : graph_(graph),
      pipeline_(pipeline),
      device_(device.info()),
      compiler_(device.compiler()),
      loader_(&device),
      options_(options) {
  std::unordered_map<const Binary*, std::shared_ptr<const LoadedCode>> loaded;
  for_each_variant(finished, [&](std::shared_ptr<const StepVariant>& variant) {
    const std::shared_ptr<const Binary> binary = variant->code->binary;
    std::shared_ptr<const LoadedCode>& code = loaded[binary.get()];
    if (!code) code = std::make_shared<LoadedCode>(LoadedCode{"", binary, load(*binary)});
    variant = std::make_shared<StepVariant>(StepVariant{variant->config, variant->rendered, code});
  });
  publish({.plan = std::move(finished)});
}

void Planner::start() {
  for (const Step& step : pipeline_.steps) keys_.push_back(tuning_key(step, opt_, device_));

  Draft draft = first_draft(true);
  const bool has_winners = std::ranges::any_of(
      draft.plan.steps, [](const PlanStep& step) { return !step.winners.empty(); });
  try {
    publish(std::move(draft));
  } catch (const std::runtime_error& error) {
    // What the store holds must never make a program fail.
    if (!has_winners) throw;
    publish(first_draft(false));
    warn(fmt::format("tuned configs are not used: {}", error.what()));
  }
}

std::shared_ptr<const Plan> Planner::plan() const {
  const std::lock_guard lock(publishing_);
  return plan_;
}

void Planner::adopt_winners() {
  const std::lock_guard lock(making_);
  Draft draft{.plan = *plan()};
  apply_winners(draft);
  if (!draft.unbuilt.empty()) publish(std::move(draft));
}

bool Planner::stage_winners() {
  const std::lock_guard lock(making_);
  staged_.reset();
  Draft draft{.plan = *plan()};
  apply_winners(draft);
  if (draft.unbuilt.empty()) return false;
  compile(draft);
  if (draft.unloaded.empty()) {
    commit(std::move(draft));
  } else {
    staged_ = std::move(draft);
  }
  return staged_.has_value();
}

bool Planner::load_staged(std::chrono::steady_clock::time_point deadline) {
  const std::unique_lock lock(making_, std::try_to_lock);
  if (!lock) return false;
  while (staged_ && std::chrono::steady_clock::now() < deadline) {
    load_one(*staged_);
    if (staged_->unloaded.empty()) commit(std::move(*staged_));
  }
  return !staged_;
}

void Planner::add_general(std::span<const std::size_t> steps) {
  const std::lock_guard lock(making_);
  Draft draft{.plan = *plan()};
  for (const std::size_t step : steps) ensure_general(draft, step);
  if (!draft.unbuilt.empty()) publish(std::move(draft));
}

std::vector<std::shared_ptr<const void>> Planner::modules() const {
  const std::lock_guard lock(making_);
  return modules_;
}

Problem Planner::problem(std::size_t step, DimValues sizes) const {
  return {*pipeline_.steps[step].kernel, device_.target, std::move(sizes)};
}

Planner::Draft Planner::first_draft(bool with_winners) const {
  Draft draft;
  int first_fault = 1;
  for (const Step& step : pipeline_.steps) {
    draft.plan.steps.push_back({.dims = dims_of(*step.kernel), .first_fault = first_fault});
    first_fault += static_cast<int>(step.faults.size());
  }
  if (!options_.frozen) draft.room_for_other_buckets = kOtherBucketsAtStart;
  if (with_winners) apply_winners(draft);

  for (std::size_t i = 0; i < pipeline_.steps.size(); ++i) {
    PlanStep& step = draft.plan.steps[i];
    const Problem at_opt = problem(i, opt_);
    Config config = step.base ? step.base->config : default_config(at_opt);
    if (std::optional<Config> forced =
            options_.force ? options_.force(i, at_opt, config) : std::nullopt) {
      step = {
          .dims = step.dims, .first_fault = step.first_fault, .base_source = ConfigSource::Forced};
      config = std::move(*forced);
    }
    if (!step.base) step.base = draft.add(config, render(at_opt, config));
    if (!step.is_tunable()) continue;
    for (auto& [its_config, rendered] : render_row_classes(at_opt))
      step.row_classes.push_back(draft.add(std::move(its_config), std::move(rendered)));
  }
  return draft;
}

void Planner::apply_winners(Draft& draft) const {
  if (!options_.store) return;
  std::unordered_map<std::string_view, std::vector<Winner>> by_kernel;
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    if (!draft.plan.steps[i].is_tunable()) continue;
    const auto [entry, is_new] = by_kernel.try_emplace(keys_[i].kernel);
    if (is_new) entry->second = options_.store->winners_of(keys_[i].kernel);
    apply_winners(draft, i, entry->second);
  }
}

void Planner::apply_winners(Draft& draft, std::size_t index,
                            std::span<const Winner> winners) const {
  PlanStep& step = draft.plan.steps[index];
  const TuningKey& opt_key = keys_[index];
  for (const Winner& winner : winners) {
    const TuningKey& key = winner.key;
    if (key.device != opt_key.device || key.threads != opt_key.threads) continue;
    if (const auto known = step.winners.find(key.bucket);
        known != step.winners.end() && known->second->config == winner.config) {
      continue;
    }

    const bool is_base = key.bucket == opt_key.bucket;
    if (!is_base && draft.room_for_other_buckets == 0) continue;
    if (is_obsolete(winner, graph_, pipeline_.steps[index], device_.target)) {
      step.obsolete[key.bucket] = winner.config;
      continue;
    }
    if (winner.sizes.size() != step.dims.size()) continue;

    // At the sizes that it was tuned at, it gives the source whose binary the tuner stored. But the
    // guards of the opt bucket's winner must hold at the opt sizes.
    DimValues sizes = opt_;
    for (std::size_t k = 0; !is_base && k < step.dims.size(); ++k) {
      const Dim& dim = graph_.dims[step.dims[k]];
      sizes[step.dims[k]] = std::clamp(winner.sizes[k], dim.min, dim.max);
    }
    if (step.bucket(sizes) != key.bucket) continue;  // This program never meets it.
    const Problem tuned = problem(index, std::move(sizes));
    if (!objection_to(tuned, winner.config).empty()) continue;

    step.winners[key.bucket] = draft.add(winner.config, render(tuned, winner.config));
    if (is_base) {
      step.base = step.winners[key.bucket];
      step.base_source = ConfigSource::OptWinner;
    } else {
      --draft.room_for_other_buckets;
    }
  }
}

void Planner::ensure_general(Draft& draft, std::size_t step) const {
  std::shared_ptr<const StepVariant>& general = draft.plan.steps[step].general;
  if (!general) general = draft.add({}, render_general(problem(step, opt_)));
}

std::shared_ptr<const Module> Planner::load(const Binary& binary) {
  if (!loader_) return nullptr;
  std::shared_ptr<const Module> module = loader_->load(binary);
  modules_.push_back(module);
  return module;
}

void Planner::publish(Draft draft) {
  staged_.reset();
  compile(draft);
  while (!draft.unloaded.empty()) load_one(draft);
  commit(std::move(draft));
}

void Planner::compile(Draft& draft) {
  // No size may need a compile.
  for (std::size_t i = 0; i < draft.plan.steps.size(); ++i) {
    if (!draft.plan.steps[i].base->rendered.guards.empty()) ensure_general(draft, i);
  }
  // Winners that a forced config displaced.
  std::erase_if(draft.unbuilt, [](const auto& variant) { return variant.use_count() == 1; });

  std::vector<std::string_view> sources;
  for (const auto& variant : draft.unbuilt) {
    if (!code_.contains(variant->rendered.source)) sources.push_back(variant->rendered.source);
  }
  const Build built = build(compiler_, options_.store.get(), sources);
  compiles_ += built.compiles;
  cache_hits_ += built.cache_hits;
  for (std::size_t i = 0; i < sources.size(); ++i) draft.unloaded[sources[i]] = built.binaries[i];
}

void Planner::load_one(Draft& draft) {
  const auto& [source, binary] = *draft.unloaded.begin();
  const auto code =
      std::make_shared<const LoadedCode>(LoadedCode{std::string(source), binary, load(*binary)});
  code_.emplace(code->source, code);
  draft.unloaded.erase(draft.unloaded.begin());
}

void Planner::commit(Draft draft) {
  staged_.reset();
  for (const auto& variant : draft.unbuilt) variant->code = code_.at(variant->rendered.source);

  const std::lock_guard lock(publishing_);
  plan_ = std::make_shared<const Plan>(std::move(draft.plan));
  current_.store(plan_.get(), std::memory_order_release);
}

}  // namespace ks
