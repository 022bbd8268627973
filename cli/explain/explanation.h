#pragma once

// What `kernsmith explain` finds out, and its two forms of output.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/verbs/report.h"
#include "runtime/program/profile.h"

namespace ks::cli {

struct TensorFacts {
  std::string name;
  DType dtype;
  std::vector<std::int64_t> shape;
};

struct TrafficFacts : BufferTraffic {
  std::string name;
};

// What the simulator counted.
struct KernelCounters {
  std::vector<TrafficFacts> traffic;
  std::map<std::string, std::int64_t> instructions;
  std::int64_t bank_conflicts = 0;
};

struct KernelFacts {
  std::string_view kind;
  Step::Role role = Step::Role::Generated;
  std::string shape;
  std::vector<std::string> remarks;
  std::vector<Origin> ops;
  std::string boundary;
  std::vector<TensorFacts> reads;
  std::vector<TensorFacts> writes;
  StepReport report;
  std::int64_t bytes_moved = 0;
  std::vector<Grid> launches;
  std::optional<Resources> resources;  // On CUDA, as is `occupancy`.
  double occupancy = 0;
  std::optional<KernelCounters> counters;
  std::vector<Job> jobs;  // Those for this kernel on this model of device, at any sizes.
};

struct RepackingFacts {
  std::vector<TensorFacts> reads;
  std::int64_t packed_bytes = 0;
};

struct Explanation {
  std::vector<KernelFacts> kernels;
  std::vector<RepackingFacts> repacking;
  std::vector<Origin> free_ops;  // Views, constants and unused ops, which take no code.
  std::int64_t bytes_moved = 0;
  std::int64_t workspace_bytes = 0;
  std::int64_t jobs = 0;    // Each counts once, even if several kernels are equal.
  std::string not_counted;  // Why CUDA kernels have no counters.
  std::string fault;        // What the simulator caught a user's kernel doing.
};

struct SourceNames {
  const char* key;
  const char* phrase;
};

SourceNames names_of(ConfigSource source);

// `queue` is all of the store's jobs.
Explanation examine(const Program& program, const DimValues& dims, std::span<const Job> queue);

Json to_json(const Explanation& explanation);
void print(const Graph& graph, const Explanation& explanation);

// Of a user's step whose report has no launch.
std::string why_fallback(const Problem& problem, const StepReport& report);

}  // namespace ks::cli
