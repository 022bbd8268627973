#include "runtime/compile/build.h"

#include <exception>
#include <map>
#include <unordered_map>

#include "codegen/render/amalgamate.h"
#include "codegen/render/render.h"
#include "codegen/user/user_kernel.h"
#include "runtime/compile/progress.h"
#include "runtime/store/store.h"
#include "runtime/support/digest.h"
#include "runtime/support/threads.h"
#include "runtime/support/watch.h"

namespace ks {
namespace {

struct Source {
  std::string_view text;
  const UserUnit* user = nullptr;
};

struct Unit {
  Source source;
  std::string key;
  std::shared_ptr<const Binary> binary;
};

Binary compile_one(const Compiler& compiler, const Source& source,
                   const std::stop_token& stop) try {
  return compiler.compile(source.text, stop, source.user);
} catch (const SourceError& error) {
  throw SourceError(source.user->title + ": " + error.what());
}

// Returns what ended it early, if anything.
std::exception_ptr compile_all(const Compiler& compiler, const std::vector<Unit*>& units) try {
  const CompileProgress progress(static_cast<int>(units.size()));
  run_in_parallel(units.size(), [&](std::size_t i, const std::stop_token& stop) {
    units[i]->binary =
        std::make_shared<const Binary>(compile_one(compiler, units[i]->source, stop));
    CompileProgress::count_one_done();
  });
  return nullptr;
} catch (const std::exception&) {
  return std::current_exception();
}

Build build_all(const Compiler& compiler, Store* store, std::span<const Source> sources) {
  if (sources.empty()) return {};
  const std::string identity = compiler.identity();
  std::map<const UserCode*, std::string> user_identities;
  const auto key_of = [&](const Source& source) {
    if (!source.user) return digest({identity, amalgamate(source.text)});
    std::string& user_identity = user_identities[source.user->code.get()];
    if (user_identity.empty()) user_identity = compiler.identity_for(*source.user->code);
    return digest({identity, user_identity, amalgamate(source.text)});
  };

  Build result;
  std::unordered_map<std::string_view, Unit> units;
  std::vector<Unit*> missing;
  for (const Source& source : sources) {
    const auto [entry, is_new] = units.try_emplace(source.text);
    if (!is_new) continue;
    Watch::look();
    Unit& unit = entry->second;
    unit = {.source = source, .key = key_of(source)};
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
  for (const Source& source : sources) result.binaries.push_back(units.at(source.text).binary);
  return result;
}

}  // namespace

Build build(const Compiler& compiler, Store* store,
            std::span<const RenderedKernel* const> kernels) {
  std::vector<Source> sources;
  for (const RenderedKernel* kernel : kernels)
    sources.push_back({kernel->source, kernel->user.get()});
  return build_all(compiler, store, sources);
}

Build build(const Compiler& compiler, Store* store, std::span<const std::string_view> sources) {
  std::vector<Source> generated;
  for (const std::string_view source : sources) generated.push_back({source});
  return build_all(compiler, store, generated);
}

}  // namespace ks
