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

struct PlanStep {
  std::vector<int> dims;  // Those that its bucket depends on.
  int first_fault = 1;    // Faults are numbered through the whole program.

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

// The code for a pipeline's steps. A published plan never changes: a new one replaces it. Running
// one needs no Kernel, compiler or store.
struct Plan {
  std::vector<PlanStep> steps;
};

// Visits each pointer to a variant in a Plan, or in a const one.
void for_each_variant(auto& plan, const auto& visit) {
  for (auto& step : plan.steps) {
    if (step.general) visit(step.general);
    visit(step.base);
    for (auto& variant : step.row_classes) visit(variant);
    for (auto& [bucket, variant] : step.winners) visit(variant);
  }
}

}  // namespace ks
