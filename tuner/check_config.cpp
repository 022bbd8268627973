#include "tuner/check_config.h"

#include <fmt/core.h>

#include <array>
#include <vector>

#include "codegen/ir/kernel.h"
#include "codegen/user/user_kernel.h"
#include "runtime/compile/build.h"
#include "runtime/program/tuning_key.h"
#include "runtime/support/watch.h"
#include "tuner/measure/worker.h"

namespace ks {

std::optional<std::string> check_config(const Program& program, std::size_t step,
                                        const Config& config, DimValues dims, Store& store) {
  const Kernel& kernel = *program.pipeline().steps.at(step).kernel;
  const UserKernel& user = *kernel.user;
  Device& device = program.device();
  if (user.data_dims) dims = *user.data_dims;
  const Problem problem{kernel, device.target(), dims};
  if (!objection_to(problem, config).empty()) return std::nullopt;

  std::vector<Config> configs = {config};
  if (user.is_its_own_reference() && config != user.file.defaults)
    configs.insert(configs.begin(), user.file.defaults);
  Worker worker({device.info().name, tuning_threads(device.target()), *user.package, dims});
  worker.use_checked_step(static_cast<int>(step), Watch::look);
  for (const Config& each : configs) {
    const RenderedKernel rendered = render(problem, each);
    const Build built = build(device.compiler(), &store, std::array{&rendered});
    const Trial trial = worker.check(each, *built.binaries.front(), Watch::look);
    if (!trial.passed()) return fmt::format("{}: {}", rendered.user->title, trial.detail);
  }
  return std::nullopt;
}

}  // namespace ks
