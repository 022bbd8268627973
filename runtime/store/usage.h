#pragma once

// Which kernels each model runs, and how much (docs/store.md). It names kernels, orders jobs and
// weighs gains. No program depends on it, and a store need not have any.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/store/sqlite.h"
#include "runtime/store/store.h"

namespace ks {

// One kernel of one program, in one bucket of sizes.
struct KernelUse {
  TuningKey key;
  std::string model;       // The descriptor's name.
  std::string operation;   // "layers.*.mlp.up_proj: linear, silu, mul"
  std::int64_t steps = 1;  // How often one call runs it.
  std::int64_t calls = 0;
  double step_seconds = 0;    // A rough estimate, from its bytes and arithmetic.
  bool is_submitted = false;  // Somebody has asked the daemon for it, and may be waiting.

  // A kernel that has not been called yet counts as called once.
  double seconds() const;
};

struct ProgramUsage {
  std::string program;               // A hash of its descriptor and its users' kernels.
  std::vector<std::string> kernels;  // Every TuningKey::kernel that it has.
  std::vector<KernelUse> uses;       // All on one device. Their calls add to the stored ones.
};

// Also forgets the kernels that these programs no longer have.
bool put_usage(Store& store, std::span<const ProgramUsage> programs);
// The same, if that takes no wait. A failure gives no warning.
void offer_usage(Store& store, std::vector<ProgramUsage> programs);

std::vector<KernelUse> read_usage(Store& store);
std::string operation_of(Store& store, const TuningKey& key);  // Empty if it is not known.
// "llama layers.*.mlp.up_proj: linear", and never blank.
std::string display_name(const std::string& model, const std::string& operation);

struct KernelTotal {
  std::string operation;
  double seconds = 0;  // Of all its uses.
  bool is_submitted = false;
};
std::map<TuningKey, KernelTotal> kernel_totals(sql::Database& database);
void remove_idle_usage(sql::Database& database, std::int64_t idle_since);

}  // namespace ks
