#include "runtime/compile/build.h"

#include <exception>
#include <unordered_map>

#include "codegen/render/amalgamate.h"
#include "runtime/compile/progress.h"
#include "runtime/store/store.h"
#include "runtime/support/digest.h"
#include "runtime/support/threads.h"
#include "runtime/support/watch.h"

namespace ks {
namespace {

struct Unit {
  std::string_view source;
  std::string key;
  std::shared_ptr<const Binary> binary;
};

// Returns what ended it early, if anything.
std::exception_ptr compile_all(const Compiler& compiler, const std::vector<Unit*>& units) try {
  const CompileProgress progress(static_cast<int>(units.size()));
  run_in_parallel(units.size(), [&](std::size_t i, const std::stop_token& stop) {
    units[i]->binary = std::make_shared<const Binary>(compiler.compile(units[i]->source, stop));
    CompileProgress::count_one_done();
  });
  return nullptr;
} catch (const std::exception&) {
  return std::current_exception();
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
    Watch::look();
    Unit& unit = entry->second;
    unit = {.source = source, .key = digest({identity, amalgamate(source)})};
    if (std::optional<Binary> stored = store ? store->find_binary(unit.key) : std::nullopt) {
      unit.binary = std::make_shared<const Binary>(std::move(*stored));
      ++result.cache_hits;
    } else {
      missing.push_back(&unit);
    }
  }

  const std::exception_ptr error = compile_all(compiler, missing);
  std::vector<std::pair<std::string, const Binary*>> compiled;
  for (const Unit* unit : missing) {
    if (unit->binary) compiled.emplace_back(unit->key, unit->binary.get());
  }
  if (store && !compiled.empty()) store->put_binaries(compiled);
  if (error) std::rethrow_exception(error);

  result.compiles = static_cast<int>(compiled.size());
  for (const std::string_view source : sources) result.binaries.push_back(units.at(source).binary);
  return result;
}

}  // namespace ks
