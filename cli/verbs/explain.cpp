#include <nlohmann/json.hpp>

#include "cli/explain/explanation.h"
#include "cli/text/terminal.h"

namespace ks::cli {

bool explain(const CommonOptions& common, const ExplainArguments& arguments) {
  const Descriptor descriptor = Descriptor::load(arguments.file, arguments.kernels);
  const std::shared_ptr<Device> opened = open_device(common.device);
  descriptor.warn_if_no_kernel_for(opened->info());
  const DimValues dims = choose_dims(descriptor, arguments.dims, opened->target());
  const std::shared_ptr<Store> store = Store::open(common.db);
  const Program program(descriptor.text, opened,
                        {.store = store, .frozen = true, .kernels = descriptor.kernels},
                        NoConstants());
  const DeviceInfo& device = program.device().info();
  const Explanation explanation = examine(program, dims, store->jobs());

  if (common.json) {
    Json json = {{"name", descriptor.name()},
                 {"device", device.name},
                 {"dims", dims_json(descriptor.graph, dims)}};
    json.update(to_json(explanation));
    print_json(json);
  } else {
    print_line(headline(descriptor, device, dims), Style::Bold);
    print(descriptor.graph, explanation);
  }
  return explanation.fault.empty();
}

}  // namespace ks::cli
