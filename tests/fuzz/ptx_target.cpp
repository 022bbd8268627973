#include "sim/base/error.h"
#include "sim/isa/builder.h"
#include "targets.h"

namespace ks::fuzz {
namespace {

// Warps index by these with no check.
void check_kernel(const sim::Kernel& kernel) {
  const auto check_row = [&](sim::Row row) { ensure(row < kernel.row_count, "a row exists"); };
  for (const sim::Step& step : kernel.steps) {
    check_row(step.guard);
    check_row(step.members);
    for (int k = 0; k < step.results + step.sources; ++k) check_row(step.rows[k]);
    ensure(step.target < kernel.steps.size(), "a branch leads to a step");
    ensure(step.flow != sim::Flow::Next || step.run != nullptr, "a step has a handler");
  }
}

}  // namespace

void ptx_target(std::string_view bytes) {
  const sim::GlobalAddress anywhere = [](std::string_view) { return std::uint64_t{1} << 40; };
  try {
    const sim::ptx::Module module = sim::ptx::parse(bytes);
    for (const sim::ptx::Function& entry : module.functions) {
      if (entry.is_kernel) check_kernel(sim::decode_kernel(module, entry, anywhere));
    }
  } catch (const sim::Error& error) {
    ensure(error.status() == sim::Status::InvalidPtx, "bad PTX is called so");
  }
}

}  // namespace ks::fuzz
