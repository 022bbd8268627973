#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/program/plan.h"
#include "runtime/support/fork.h"

namespace ks {

// Chooses configs, turns them into loaded code, and publishes plans. Thread-safe. Its arguments
// must outlive it.
class Planner {
 public:
  Planner(const Graph& graph, const Pipeline& pipeline, Device& device,
          const ProgramOptions& options);
  // Loads nothing, so the device need not be here.
  Planner(const Graph& graph, const Pipeline& pipeline, const DeviceInfo& device,
          const Compiler& compiler, const ProgramOptions& options);
  // Loads a plan that has every general variant, and keeps to it. The options name no store.
  Planner(const Graph& graph, const Pipeline& pipeline, Device& device,
          const ProgramOptions& options, Plan finished);

  // Neither waits for a plan that is being made, and the first takes no lock.
  bool is_current(const Plan* plan) const {
    return plan == current_.load(std::memory_order_acquire);
  }
  std::shared_ptr<const Plan> plan() const;

  // Publishes a new plan if the store's winners differ from this one's.
  void adopt_winners();
  // The same in two parts. The first compiles, and returns whether it has left modules to load. The
  // second starts no load after the deadline, never waits, and returns whether none is left. Any
  // other new plan drops the staged one.
  bool stage_winners();
  bool load_staged(std::chrono::steady_clock::time_point deadline);
  // Publishes a plan in which these steps have their general variants.
  void add_general(std::span<const std::size_t> steps);

  int compiles() const { return compiles_; }
  int cache_hits() const { return cache_hits_; }
  // Every module that any plan has used. Launches may still be queued, so none is dropped earlier.
  std::vector<std::shared_ptr<const void>> modules() const;

 private:
  // A kernel's plan, and those of its variants that have no code yet.
  struct KernelDraft {
    KernelPlan plan;
    std::vector<std::shared_ptr<StepVariant>> unbuilt;

    std::shared_ptr<const StepVariant> add(Config config, RenderedKernel rendered);
  };

  struct Draft {
    explicit Draft(const Plan& plan);
    bool has_new_variants() const;

    std::vector<KernelDraft> kernels;
    std::vector<PlanStep> steps;
    std::unordered_map<std::string_view, std::shared_ptr<const Binary>> unloaded;  // By source.
  };

  static constexpr std::size_t kAllBuckets = std::numeric_limits<std::size_t>::max();

  void start();
  Problem problem(const KernelPlan& kernel, DimValues sizes) const;
  Draft first_draft(const Plan& outline, bool with_winners) const;
  void apply_force(KernelDraft& kernel) const;
  void add_defaults(KernelDraft& kernel) const;
  // Each kernel takes at most `other_buckets` winners beside that for the opt sizes.
  void apply_winners(Draft& draft, std::size_t other_buckets = kAllBuckets) const;
  void apply_winners(KernelDraft& kernel, const TuningKey& opt_key, std::span<const Winner> winners,
                     std::size_t other_buckets) const;
  std::optional<DimValues> sizes_for(const KernelPlan& kernel, const Winner& winner) const;
  // No config of a user's that a search has refused serves other sizes than it has won at. Throws
  // std::invalid_argument if nothing else can.
  void avoid_refused(Draft& draft) const;
  void replace_refused_general(KernelDraft& kernel, const TuningKey& key) const;
  void cover_all_sizes(KernelDraft& kernel) const;
  void ensure_general(KernelDraft& kernel) const;
  std::shared_ptr<const Module> load(const Binary& binary);
  void compile(Draft& draft);
  void load_one(Draft& draft);
  void commit(Draft draft);
  void publish(Draft draft);  // All three.

  const Graph& graph_;
  const Pipeline& pipeline_;
  const DeviceInfo& device_;
  const Compiler& compiler_;
  Device* const loader_ = nullptr;
  const ProgramOptions& options_;
  const DimValues opt_ = graph_.opt_dims();
  std::vector<TuningKey> keys_;  // Of each of Plan::kernels, at the opt sizes.

  mutable ForkSafeMutex making_;
  std::unordered_map<std::string_view, std::shared_ptr<const LoadedCode>> code_;  // By source.
  std::vector<std::shared_ptr<const void>> modules_;
  std::optional<Draft> staged_;
  std::atomic<int> compiles_ = 0;
  std::atomic<int> cache_hits_ = 0;

  mutable ForkSafeMutex publishing_;
  std::shared_ptr<const Plan> plan_;
  std::atomic<const Plan*> current_ = nullptr;
};

}  // namespace ks
