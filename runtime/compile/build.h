#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/compile/compiler.h"

namespace ks {

class Store;
struct RenderedKernel;

struct Build {
  std::vector<std::shared_ptr<const Binary>> binaries;  // One for each source.
  // Of distinct sources.
  int compiles = 0;
  int cache_hits = 0;
};

// Takes from the store what it has, compiles the rest in parallel, equal sources once, and stores
// them. `store` may be null. Throws the first compile error, or what the thread's Watch throws,
// after storing what did compile.
Build build(const Compiler& compiler, Store* store, std::span<const RenderedKernel* const> kernels);
Build build(const Compiler& compiler, Store* store, std::span<const std::string_view> sources);

}  // namespace ks
