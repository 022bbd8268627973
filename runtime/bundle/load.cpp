#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "runtime/bundle/architecture.h"
#include "runtime/bundle/bundle.h"
#include "runtime/bundle/format.h"
#include "runtime/support/system.h"

namespace ks {

bool Bundle::Code::fits(const Target& target) const {
  bool all_fit = true;
  for_each_variant(plan, [&](const std::shared_ptr<const StepVariant>& variant) {
    const int exact = exact_architecture_of(*variant->code->binary);
    all_fit &= exact == 0 || exact == target.sm;
    for (const Launch& launch : variant->rendered.launches)
      all_fit &= launch.shared_bytes.range().max <= target.shared_bytes;
  });
  return all_fit;
}

Bundle read_bundle(const std::string& path) try {
  // Opening a pipe could wait for ever.
  if (!is_file(path)) throw std::invalid_argument("there is no such regular file");
  const File file = File::open(path);
  bundle_format::check_header(file.read(0, bundle_format::kHeaderBytes), file.size());
  return parse_bundle(file.read(0, bundle_format::kMostBytes));
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(fmt::format("{}: {}", path, error.what()));
}

Program load_bundle(const Bundle& bundle, std::shared_ptr<Device> device,
                    ConstantValues constants) {
  const DeviceInfo& info = device->info();
  for (const std::string& architecture : architectures_that_run_on(info)) {
    const Bundle::Code* code = nullptr;
    for (const Bundle::Code& each : bundle.codes) {
      if (each.architecture == architecture && (code == nullptr || !code->fits(info.target)))
        code = &each;
    }
    if (code == nullptr) continue;
    return {bundle.graph,    bundle.pipeline,   code->plan,
            code->repacking, std::move(device), std::move(constants)};
  }
  std::string held;
  for (const Bundle::Code& code : bundle.codes) {
    held += (held.empty() ? "" : ", ") + code.architecture;
  }
  throw std::invalid_argument(fmt::format(
      "the bundle has no code for the device '{}', but only for [{}]: export it with --arch {}",
      info.name, held, architecture_of(info)));
}

}  // namespace ks
