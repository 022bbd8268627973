#include <nlohmann/json.hpp>

#include "cli/explain/explanation.h"
#include "cli/text/terminal.h"

namespace ks::cli {

bool explain(const CommonOptions& common, const ExplainArguments& arguments) {
  const Descriptor descriptor = Descriptor::load(arguments.file);
  const DimValues dims = choose_dims(descriptor, arguments.dims);
  const std::shared_ptr<Store> store = Store::open(common.db);
  const Program program(descriptor.text, open_device(common.device),
                        {.store = store, .frozen = true}, NoConstants());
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
  return true;
}

}  // namespace ks::cli
