#pragma once

#include <map>
#include <string>

#include "sim/driver/driver.h"

namespace ks::sim {

struct Module : Object {
  static constexpr const char* kName = "module";

  struct Variable {
    uint64_t address, bytes;
  };

  std::map<std::string, Handle, std::less<>> functions;
  std::map<std::string, Variable, std::less<>> variables;
};

struct Function : Object {
  static constexpr const char* kName = "function";

  std::shared_ptr<const Kernel> kernel;
  std::weak_ptr<const Module> module;
  int ptx_target = 0;
  uint32_t max_dynamic_shared_bytes = 0;
};

// Decodes every kernel of a NUL-terminated PTX image, and allocates its variables.
Handle load_module(Driver& driver, const char* image);
void unload_module(Driver& driver, const Module& module);

// Blocks per SM. The register count is a guess, so it never keeps a block from fitting at all.
uint32_t resident_blocks(const Architecture& card, const Kernel& kernel, uint32_t threads,
                         uint64_t dynamic_shared_bytes);

}  // namespace ks::sim
