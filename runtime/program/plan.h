#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "codegen/render/render.h"
#include "runtime/device/device.h"
#include "runtime/program/options.h"

namespace ks {

// A source, compiled and loaded. Equal kernels share one.
struct LoadedCode {
  std::string source;
  std::shared_ptr<const Binary> binary;
  std::shared_ptr<const Module> module;  // Null in a plan for a bundle.
};

// One way to run a step.
struct StepVariant {
  Config config;
  RenderedKernel rendered;
  std::shared_ptr<const LoadedCode> code;
};

struct Choice {
  const StepVariant* variant = nullptr;
  ConfigSource source = ConfigSource::Default;
};

// The code for a kernel, which all the steps that run it share.
struct KernelPlan {
  std::size_t first_step = 0;
  std::vector<int> dims;    // Those that its bucket, its guards and its launches depend on.
  std::vector<Expr> sizes;  // See bucket_sizes().

  // The variants, in the order in which they are tried.
  std::map<std::string, std::shared_ptr<const StepVariant>> winners;  // By bucket.
  // Of a product: for the counts of rows that are unlike those at the opt sizes.
  std::vector<std::shared_ptr<const StepVariant>> row_classes;
  std::shared_ptr<const StepVariant> base;  // Made for the opt sizes.
  ConfigSource base_source = ConfigSource::Default;
  std::shared_ptr<const StepVariant> general;  // Null until it is needed, unless `base` has guards.

  std::map<std::string, Config> obsolete;  // Stored winners that jobs should replace, by bucket.

  std::string bucket(const DimValues& values) const;
  // The first variant whose guards on sizes hold.
  Choice choose(const DimValues& values) const;
  bool is_tunable() const { return base_source != ConfigSource::Forced; }
};

struct PlanStep {
  std::size_t kernel = 0;  // In Plan::kernels.
  int first_fault = 1;     // Faults are numbered through the whole program.
  // Whether it needs all earlier steps to have finished. If not, it may run beside those since the
  // last that waits.
  bool waits = true;
};

// The code for a pipeline's steps. A published plan never changes: a new one replaces it. Running
// one needs no Kernel, compiler or store.
struct Plan {
  std::vector<KernelPlan> kernels;  // In the order of their first steps.
  std::vector<PlanStep> steps;

  const KernelPlan& kernel_of(std::size_t step) const { return kernels[steps[step].kernel]; }
};

// Visits each pointer to a variant in a KernelPlan, or in a const one.
void for_each_variant_of(auto& kernel, const auto& visit) {
  if (kernel.general) visit(kernel.general);
  visit(kernel.base);
  for (auto& variant : kernel.row_classes) visit(variant);
  for (auto& [bucket, variant] : kernel.winners) visit(variant);
}

// The same in a Plan.
void for_each_variant(auto& plan, const auto& visit) {
  for (auto& kernel : plan.kernels) for_each_variant_of(kernel, visit);
}

}  // namespace ks
