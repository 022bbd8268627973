#include "sim/driver/module.h"

#include <algorithm>

#include "sim/base/bytes.h"
#include "sim/isa/builder.h"

namespace ks::sim {
namespace {

void check_target(const ptx::Module& syntax, const Architecture& card) {
  require(syntax.exact_target ? syntax.target == card.sm : syntax.target <= card.sm,
          Status::InvalidPtx,
          {"PTX for sm_", syntax.target, syntax.exact_target ? "a" : "", " cannot run on sm_",
           card.sm});
}

bool lives_in_device_memory(const ptx::Variable& variable) {
  return variable.space == Space::Global || variable.space == Space::Const;
}

void allocate_variables(Driver& driver, const ptx::Module& syntax, Module& module) {
  for (const ptx::Variable& variable : syntax.variables) {
    if (!lives_in_device_memory(variable) || variable.bytes() == 0) continue;
    const auto kind = variable.space == Space::Const ? Allocation::Constant : Allocation::Variable;
    require(!module.variables.contains(variable.name), Status::InvalidPtx,
            {"PTX line ", variable.line, ": '", variable.name, "' is declared twice"});
    const Allocation& allocation =
        driver.memory.allocate(variable.bytes(), kind, module.owner->device);
    std::memset(allocation.data, 0, allocation.bytes);
    module.owner->allocations[allocation.address] = false;
    module.variables[std::string(variable.name)] = {allocation.address, allocation.bytes};
  }
}

void initialize_variables(Driver& driver, const ptx::Module& syntax,
                          const GlobalAddress& address_of) {
  for (const ptx::Variable& variable : syntax.variables) {
    if (!lives_in_device_memory(variable) || variable.initializer.empty()) continue;
    std::byte* next = driver.memory.data(address_of(variable.name), variable.bytes());
    for (const ptx::Operand& value : variable.initializer) {
      const uint64_t bits =
          value.name.empty() ? value.bits_as(variable.type) : address_of(value.name) + value.value;
      std::memcpy(next, &bits, variable.type.bytes());
      next += variable.type.bytes();
    }
  }
}

void load_into(Driver& driver, const std::shared_ptr<Module>& module, const char* image) {
  const auto source = std::make_shared<const std::string>(image);
  const ptx::Module syntax = ptx::parse(*source);
  check_target(syntax, module->owner->card);
  const GlobalAddress address_of = [&](std::string_view name) {
    const auto found = module->variables.find(name);
    require(found != module->variables.end(), Status::InvalidPtx,
            {"'", name, "' is not a variable that the module defines"});
    return found->second.address;
  };
  allocate_variables(driver, syntax, *module);
  initialize_variables(driver, syntax, address_of);
  for (const ptx::Function& entry : syntax.functions) {
    if (!entry.is_kernel) continue;
    auto kernel = std::make_shared<Kernel>(decode_kernel(syntax, entry, address_of));
    kernel->source = source;
    auto function = std::make_shared<Function>();
    function->owner = module->owner;
    function->kernel = kernel;
    function->module = module;
    function->ptx_target = syntax.target;
    function->max_dynamic_shared_bytes =
        kDefaultSharedLimit - std::min(kernel->static_shared_bytes, kDefaultSharedLimit);
    module->functions[kernel->name] = driver.add(std::move(function));
  }
}

}  // namespace

Handle load_module(Driver& driver, const char* image) {
  const auto module = std::make_shared<Module>();
  module->owner = &driver.current();
  const std::string_view start = &out(image);
  const bool is_cubin = start.starts_with("\177ELF");
  const bool is_fatbin =
      start.starts_with("\x50\xed\x55\xba") || start.starts_with("\xb1\x43\x62\x46");
  require(!is_cubin && !is_fatbin, Status::NoBinaryForGpu,
          {"the simulator runs PTX, not a cubin or a fat binary"});
  try {
    load_into(driver, module, image);
  } catch (...) {
    unload_module(driver, *module);
    throw;
  }
  return driver.add(module);
}

void unload_module(Driver& driver, const Module& module) {
  for (const auto& [name, function] : module.functions) driver.remove(function);
  for (const auto& [name, variable] : module.variables)
    module.owner->release(driver.memory, variable.address);
}

uint32_t resident_blocks(const Architecture& card, const Kernel& kernel, uint32_t threads,
                         uint64_t dynamic_shared_bytes) {
  if (threads > kernel.max_threads) return 0;
  const uint64_t shared = kernel.static_shared_bytes + dynamic_shared_bytes;
  const uint32_t fitting = card.resident_blocks(threads, kernel.registers, shared);
  return fitting != 0 ? fitting : std::min(card.resident_blocks(threads, 1, shared), 1U);
}

}  // namespace ks::sim
