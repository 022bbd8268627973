#include "runtime/program/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "codegen/ir/kernel.h"
#include "codegen/user/user_kernel.h"
#include "runtime/compile/build.h"
#include "runtime/program/dependencies.h"
#include "runtime/program/sized_kernel.h"
#include "runtime/program/tuning_key.h"
#include "runtime/program/winner_checks.h"
#include "runtime/support/log.h"
#include "runtime/support/threads.h"

namespace ks {
namespace {

// A large program's store may hold thousands of winners for other sizes than opt, and each takes
// time to load. Those beyond this many are left to the background thread.
constexpr std::size_t kOtherBucketsAtStart = 32;

// A plan with no variants yet.
Plan outline_of(const Pipeline& pipeline, bool shares_kernels) {
  const std::vector<bool> waits = steps_that_wait(pipeline);
  std::unordered_map<const Kernel*, std::size_t> positions;
  Plan plan;
  int first_fault = 1;
  for (std::size_t i = 0; i < pipeline.steps.size(); ++i) {
    const Step& step = pipeline.steps[i];
    if (!shares_kernels) positions.clear();
    const auto [position, is_new] = positions.try_emplace(step.kernel.get(), plan.kernels.size());
    if (is_new) plan.kernels.push_back({i, dims_of(*step.kernel), bucket_sizes(*step.kernel)});
    plan.steps.push_back({position->second, first_fault, waits[i]});
    first_fault += static_cast<int>(step.faults.size());
  }
  return plan;
}

// Side by side, unless there is only one.
void for_each_index(std::size_t count, const std::function<void(std::size_t)>& task) {
  if (count == 1) return task(0);
  run_in_parallel(count, [&](std::size_t i, const std::stop_token& /*stop*/) { task(i); });
}

}  // namespace

std::shared_ptr<const StepVariant> Planner::KernelDraft::add(Config config,
                                                             RenderedKernel rendered) {
  return unbuilt.emplace_back(
      std::make_shared<StepVariant>(StepVariant{std::move(config), std::move(rendered)}));
}

Planner::Draft::Draft(const Plan& plan) : steps(plan.steps) {
  for (const KernelPlan& kernel : plan.kernels) kernels.push_back({kernel});
}

bool Planner::Draft::has_new_variants() const {
  return std::ranges::any_of(kernels,
                             [](const KernelDraft& kernel) { return !kernel.unbuilt.empty(); });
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
  publish(Draft(finished));
}

void Planner::start() {
  // A forced config is one step's.
  const Plan outline = outline_of(pipeline_, !options_.force);
  for (const KernelPlan& kernel : outline.kernels)
    keys_.push_back(tuning_key(pipeline_.steps[kernel.first_step], opt_, device_));

  Draft draft = first_draft(outline, true);
  const bool has_winners = std::ranges::any_of(
      draft.kernels, [](const KernelDraft& kernel) { return !kernel.plan.winners.empty(); });
  // What the store holds must never make a program fail.
  const auto do_without = [&](const std::exception& error) {
    if (!has_winners) throw;
    publish(first_draft(outline, false));
    warn(fmt::format("tuned configs are not used: {}", error.what()));
  };
  try {
    publish(std::move(draft));
  } catch (const std::runtime_error& error) {
    do_without(error);
  } catch (const SourceError& error) {
    do_without(error);
  }
}

std::shared_ptr<const Plan> Planner::plan() const {
  const std::lock_guard lock(publishing_);
  return plan_;
}

void Planner::adopt_winners() {
  const std::lock_guard lock(making_);
  Draft draft(*plan());
  apply_winners(draft);
  avoid_refused(draft);
  if (draft.has_new_variants()) publish(std::move(draft));
}

bool Planner::stage_winners() {
  const std::lock_guard lock(making_);
  staged_.reset();
  Draft draft(*plan());
  apply_winners(draft);
  avoid_refused(draft);
  if (!draft.has_new_variants()) return false;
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
  Draft draft(*plan());
  std::vector<char> is_wanted(draft.kernels.size());
  for (const std::size_t step : steps) is_wanted[draft.steps[step].kernel] = true;
  for_each_index(draft.kernels.size(), [&](std::size_t i) {
    if (is_wanted[i]) ensure_general(draft.kernels[i]);
  });
  if (draft.has_new_variants()) publish(std::move(draft));
}

std::vector<std::shared_ptr<const void>> Planner::modules() const {
  const std::lock_guard lock(making_);
  return modules_;
}

Problem Planner::problem(const KernelPlan& kernel, DimValues sizes) const {
  return {*pipeline_.steps[kernel.first_step].kernel, device_.target, std::move(sizes)};
}

Planner::Draft Planner::first_draft(const Plan& outline, bool with_winners) const {
  Draft draft(outline);
  const std::size_t count = draft.kernels.size();
  if (with_winners && count > 0)
    apply_winners(draft, options_.frozen ? kAllBuckets : (kOtherBucketsAtStart - 1) / count + 1);
  for (std::size_t i = 0; options_.force && i < count; ++i) apply_force(draft.kernels[i]);
  for_each_index(count, [&](std::size_t i) { add_defaults(draft.kernels[i]); });
  avoid_refused(draft);
  return draft;
}

void Planner::apply_force(KernelDraft& kernel) const {
  const KernelPlan& plan = kernel.plan;
  const Problem at_opt = problem(plan, opt_);
  const std::optional<Config> forced = options_.force(
      plan.first_step, at_opt, plan.base ? plan.base->config : default_config(at_opt));
  if (!forced) return;
  kernel = {{.first_step = plan.first_step,
             .dims = plan.dims,
             .sizes = plan.sizes,
             .base_source = ConfigSource::Forced}};
  kernel.plan.base = kernel.add(*forced, render(at_opt, *forced));
}

void Planner::add_defaults(KernelDraft& kernel) const {
  KernelPlan& plan = kernel.plan;
  const Problem at_opt = problem(plan, opt_);
  if (!plan.base) {
    const Config config = default_config(at_opt);
    plan.base = kernel.add(config, render(at_opt, config));
  }
  if (plan.is_tunable()) {
    for (auto& [config, rendered] : render_row_classes(at_opt))
      plan.row_classes.push_back(kernel.add(std::move(config), std::move(rendered)));
  }
  cover_all_sizes(kernel);
}

void Planner::apply_winners(Draft& draft, std::size_t other_buckets) const {
  if (!options_.store) return;
  std::unordered_map<std::string_view, std::vector<Winner>> by_key;
  std::vector<std::size_t> tuned;
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    if (!draft.kernels[i].plan.is_tunable()) continue;
    const auto [entry, is_new] = by_key.try_emplace(keys_[i].kernel);
    if (is_new) entry->second = options_.store->winners_of(keys_[i].kernel);
    if (!entry->second.empty()) tuned.push_back(i);
  }
  for_each_index(tuned.size(), [&](std::size_t k) {
    const TuningKey& key = keys_[tuned[k]];
    apply_winners(draft.kernels[tuned[k]], key, by_key.at(key.kernel), other_buckets);
  });
}

void Planner::apply_winners(KernelDraft& kernel, const TuningKey& opt_key,
                            std::span<const Winner> winners, std::size_t other_buckets) const {
  KernelPlan& plan = kernel.plan;
  for (const Winner& winner : winners) {
    const TuningKey& key = winner.key;
    if (key.device != opt_key.device || key.threads != opt_key.threads) continue;
    if (const auto known = plan.winners.find(key.bucket);
        known != plan.winners.end() && known->second->config == winner.config) {
      continue;
    }

    const bool is_base = key.bucket == opt_key.bucket;
    if (!is_base && other_buckets == 0) continue;
    if (is_obsolete(winner, graph_, pipeline_.steps[plan.first_step], device_.target)) {
      plan.obsolete[key.bucket] = winner.config;
      continue;
    }
    if (winner.sizes.size() != plan.sizes.size()) continue;
    if (pipeline_.steps[plan.first_step].kernel->user && is_refused(winner, *options_.store))
      continue;

    // At the sizes that it was tuned at, it gives the source whose binary the tuner stored. But the
    // guards of the opt bucket's winner must hold at the opt sizes.
    const std::optional<DimValues> sizes = is_base ? opt_ : sizes_for(plan, winner);
    if (!sizes) continue;
    const Problem tuned = problem(plan, *sizes);
    if (!objection_to_rendering(tuned, winner.config).empty()) continue;

    const auto variant = kernel.add(winner.config, render(tuned, winner.config));
    plan.winners[key.bucket] = variant;
    if (!is_base) {
      --other_buckets;
    } else if (accepts(variant->rendered, opt_)) {
      plan.base = variant;
      plan.base_source = ConfigSource::OptWinner;
      cover_all_sizes(kernel);
    }
  }
}

// As near as may be to those that it was tuned at. Nothing if this program never meets its bucket.
std::optional<DimValues> Planner::sizes_for(const KernelPlan& kernel, const Winner& winner) const {
  DimValues sizes = opt_;
  for (std::size_t k = 0; k < kernel.sizes.size(); ++k) {
    if (kernel.sizes[k].is_constant()) continue;
    const Atom* const atom = kernel.sizes[k].as_atom();
    if (!atom || atom->kind != AtomKind::Dim) return opt_;  // A callee's dim may be any formula.
    const Dim& dim = graph_.dims[atom->id];
    sizes[atom->id] = std::clamp(winner.sizes[k], dim.min, dim.max);
  }
  return kernel.bucket(sizes) == winner.key.bucket ? std::optional(sizes) : std::nullopt;
}

void Planner::avoid_refused(Draft& draft) const {
  for (std::size_t i = 0; options_.store && i < keys_.size(); ++i) {
    KernelDraft& kernel = draft.kernels[i];
    KernelPlan& plan = kernel.plan;
    const UserKernel* const user = pipeline_.steps[plan.first_step].kernel->user.get();
    if (!user || !plan.is_tunable() || plan.base->rendered.launches.empty()) continue;
    if (!user->has_fallback()) replace_refused_general(kernel, keys_[i]);
    const auto refusal = refusal_of(plan.base->config, keys_[i], *options_.store);
    if (!refusal) continue;
    plan.base = kernel.add(user->file.defaults, render_general(problem(plan, opt_)));
    plan.base_source = ConfigSource::Default;
    warn(fmt::format(
        "{}: {}. So {} serves the sizes that have no winner. Mend the kernel, and tune "
        "it again",
        user->path, *refusal, user->has_fallback() ? "generated code" : "the default config"));
  }
}

// With no fallback, the general variant is the default config. A winner can take its place if it
// takes every call that the default does.
void Planner::replace_refused_general(KernelDraft& kernel, const TuningKey& key) const {
  KernelPlan& plan = kernel.plan;
  const UserKernel& user = *pipeline_.steps[plan.first_step].kernel->user;
  const auto refusal = refusal_of(user.file.defaults, key, *options_.store);
  if (!refusal) return;
  const std::vector<Expr> required = render(problem(plan, opt_), user.file.defaults).guards;
  const auto is_required = [&](const Expr& it) { return std::ranges::count(required, it) > 0; };
  RenderedKernel general = plan.base->rendered;
  if (refusal_of(plan.base->config, key, *options_.store) ||
      !std::ranges::all_of(std::exchange(general.guards, {}), is_required)) {
    throw std::invalid_argument(
        fmt::format("{}: {}. That is the default config, and no generated code can take its place. "
                    "Mend the kernel, or list values that pass first, and tune it again",
                    user.path, *refusal));
  }
  if (plan.general->rendered.source != general.source || plan.general->config != plan.base->config)
    plan.general = kernel.add(plan.base->config, std::move(general));
}

// No size may need a compile, and no address that a user's kernel declines.
void Planner::cover_all_sizes(KernelDraft& kernel) const {
  const RenderedKernel& base = kernel.plan.base->rendered;
  if (!base.guards.empty() || base.user) ensure_general(kernel);
}

void Planner::ensure_general(KernelDraft& kernel) const {
  KernelPlan& plan = kernel.plan;
  if (!plan.general) plan.general = kernel.add({}, render_general(problem(plan, opt_)));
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
  std::vector<const RenderedKernel*> sources;
  for (const KernelDraft& kernel : draft.kernels) {
    for (const auto& variant : kernel.unbuilt) {
      if (!code_.contains(variant->rendered.source)) sources.push_back(&variant->rendered);
    }
  }
  const Build built = build(compiler_, options_.store.get(), sources);
  compiles_ += built.compiles;
  cache_hits_ += built.cache_hits;
  for (std::size_t i = 0; i < sources.size(); ++i)
    draft.unloaded[sources[i]->source] = built.binaries[i];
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
  Plan made{.steps = std::move(draft.steps)};
  for (KernelDraft& kernel : draft.kernels) {
    for (const auto& variant : kernel.unbuilt) variant->code = code_.at(variant->rendered.source);
    made.kernels.push_back(std::move(kernel.plan));
  }

  const std::lock_guard lock(publishing_);
  plan_ = std::make_shared<const Plan>(std::move(made));
  current_.store(plan_.get(), std::memory_order_release);
}

}  // namespace ks
