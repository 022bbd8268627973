#include "runtime/store/usage.h"

#include <algorithm>
#include <utility>

#include "runtime/store/columns.h"
#include "runtime/store/connection.h"
#include "runtime/store/schema.h"

namespace ks {
namespace {

// It is made on first use, and is no part of the format's version: releases that do not know it
// can share the file.
constexpr std::string_view kUsageTable = R"(
CREATE TABLE usage (
  kernel TEXT, bucket TEXT, device TEXT, threads INTEGER,
  program TEXT, model TEXT, operation TEXT, steps INTEGER, calls INTEGER, step_seconds REAL,
  submitted INTEGER, used_at INTEGER,
  PRIMARY KEY (program, kernel, bucket, device, threads)) WITHOUT ROWID)";

bool has_usage(sql::Database& database) {
  return database.query("SELECT 1 FROM sqlite_master WHERE name = 'usage'").step();
}

void forget_lost_kernels(sql::Database& database, const ProgramUsage& usage) {
  const std::string& device = usage.uses.front().key.device;
  std::vector<std::string> lost;
  for (auto row = database.query("SELECT kernel FROM usage WHERE program = ? AND device = ?",
                                 usage.program, device);
       row.step();) {
    std::string kernel = row.text();
    if (std::ranges::count(usage.kernels, kernel) == 0) lost.push_back(std::move(kernel));
  }
  for (const std::string& kernel : lost) {
    database.run("DELETE FROM usage WHERE program = ? AND kernel = ? AND device = ?", usage.program,
                 kernel, device);
  }
}

// A row that is already there and has no new calls changes no page, and so costs no fsync.
void write_usage(sql::Database& database, std::span<const ProgramUsage> programs) {
  if (!has_schema(database)) return;  // This table alone would make it another program's file.
  if (!has_usage(database)) database.run(kUsageTable);
  for (const ProgramUsage& usage : programs) {
    if (!usage.uses.empty()) forget_lost_kernels(database, usage);
    for (const KernelUse& use : usage.uses) {
      run_by_key(database,
                 "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                 "ON CONFLICT (program, kernel, bucket, device, threads) DO UPDATE SET "
                 "calls = calls + ?9, submitted = max(submitted, ?11), used_at = ?12 "
                 "WHERE ?9 > 0 OR ?11 > submitted",
                 use.key, usage.program, use.model, use.operation, use.steps, use.calls,
                 use.step_seconds, use.is_submitted, unix_time());
    }
  }
}

// Most run first, so that a kernel is named after its main use.
std::vector<KernelUse> all_uses(sql::Database& database) {
  std::vector<KernelUse> uses;
  if (!has_usage(database)) return uses;
  sql::Statement row = database.query(
      "SELECT kernel, bucket, device, threads, model, operation, steps, calls, step_seconds, "
      "submitted FROM usage ORDER BY steps * max(calls, 1) DESC, operation");
  while (row.step()) {
    uses.push_back({.key = read_key(row),
                    .model = row.text(),
                    .operation = row.text(),
                    .steps = row.integer(),
                    .calls = row.integer(),
                    .step_seconds = row.real(),
                    .is_submitted = row.integer() != 0});
  }
  return uses;
}

}  // namespace

double KernelUse::seconds() const {
  return step_seconds * static_cast<double>(steps) *
         static_cast<double>(std::max<std::int64_t>(calls, 1));
}

bool put_usage(Store& store, std::span<const ProgramUsage> programs) {
  return store.connection().write(
      [&](sql::Database& database) { write_usage(database, programs); });
}

void offer_usage(Store& store, std::vector<ProgramUsage> programs) {
  store.connection().defer([programs = std::move(programs)](sql::Database& database) {
    write_usage(database, programs);
  });
  store.connection().run_deferred();
}

std::vector<KernelUse> read_usage(Store& store) {
  std::vector<KernelUse> uses;
  store.connection().read([&](sql::Database& database) { uses = all_uses(database); });
  return uses;
}

std::string operation_of(Store& store, const TuningKey& key) {
  const std::vector<KernelUse> uses = read_usage(store);
  const auto use = std::ranges::find(uses, key, &KernelUse::key);
  return use == uses.end() ? "" : use->operation;
}

std::string display_name(const std::string& model, const std::string& operation) {
  if (operation.empty()) return model.empty() ? "(unnamed)" : model;
  return model.empty() ? operation : model + " " + operation;
}

std::map<TuningKey, KernelTotal> kernel_totals(sql::Database& database) {
  std::map<TuningKey, KernelTotal> totals;
  for (const KernelUse& use : all_uses(database)) {
    KernelTotal& total = totals.try_emplace(use.key, KernelTotal{use.operation}).first->second;
    total.seconds += use.seconds();
    total.is_submitted |= use.is_submitted;
  }
  return totals;
}

void remove_idle_usage(sql::Database& database, std::int64_t idle_since) {
  if (has_usage(database)) database.run("DELETE FROM usage WHERE used_at < ?", idle_since);
}

}  // namespace ks
