#include "runtime/compile/build.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <unordered_map>

#include "codegen/render/amalgamate.h"
#include "runtime/store/store.h"
#include "runtime/support/digest.h"

namespace ks {
namespace {

struct Unit {
  std::string_view source;
  std::string key;
  std::shared_ptr<const Binary> binary;
  std::exception_ptr error;
};

std::size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::thread::hardware_concurrency();
}

void compile_all(const Compiler& compiler, const std::vector<Unit*>& units) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < units.size(); i = next++) {
      try {
        units[i]->binary = std::make_shared<const Binary>(compiler.compile(units[i]->source));
      } catch (...) {
        units[i]->error = std::current_exception();
      }
    }
  };
  std::vector<std::jthread> helpers;
  const std::size_t threads = std::min(units.size(), usable_cores());
  while (helpers.size() + 1 < threads) helpers.emplace_back(work);
  work();
}

}  // namespace

Build build(const Compiler& compiler, Store* store, std::span<const std::string_view> sources) {
  if (sources.empty()) return {};
  const std::string identity = compiler.identity();

  Build result;
  std::unordered_map<std::string_view, Unit> units;
  std::vector<Unit*> missing;
  for (const std::string_view source : sources) {
    const auto [entry, is_new] = units.try_emplace(source);
    if (!is_new) continue;
    Unit& unit = entry->second;
    unit = {.source = source, .key = digest({identity, amalgamate(source)})};
    if (std::optional<Binary> stored = store ? store->find_binary(unit.key) : std::nullopt) {
      unit.binary = std::make_shared<const Binary>(std::move(*stored));
      ++result.cache_hits;
    } else {
      missing.push_back(&unit);
    }
  }

  compile_all(compiler, missing);
  std::vector<std::pair<std::string, const Binary*>> compiled;
  for (const Unit* unit : missing) {
    if (unit->binary) compiled.emplace_back(unit->key, unit->binary.get());
  }
  if (store && !compiled.empty()) store->put_binaries(compiled);
  result.compiles = static_cast<int>(compiled.size());

  for (const std::string_view source : sources) {
    const Unit& unit = units.at(source);
    if (unit.error) std::rethrow_exception(unit.error);
    result.binaries.push_back(unit.binary);
  }
  return result;
}

}  // namespace ks
