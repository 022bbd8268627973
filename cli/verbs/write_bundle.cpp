// The verb `export`.

#include "cli/verbs/write_bundle.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/io/files.h"
#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/report.h"
#include "runtime/bundle/export_folder.h"
#include "runtime/bundle/make_bundle.h"
#include "runtime/support/system.h"

namespace ks::cli {
namespace {

// What a bundle holds for one architecture.
struct Contents {
  std::string architecture;
  std::string model;
  int tuned = 0;  // Kernels, at the opt sizes.
  int winners = 0;
  int binaries = 0;
  std::int64_t bytes = 0;
};

std::string bundle_path(const BundleArguments& arguments) {
  const std::string name = arguments.file.substr(arguments.file.rfind('/') + 1);
  const std::string path =
      arguments.output.empty() ? name.substr(0, name.rfind('.')) + ".ksb" : arguments.output;
  if (is_file(path) && real_path(path) == real_path(arguments.file)) {
    throw std::invalid_argument(fmt::format("--output: {} is the descriptor itself", path));
  }
  return path;
}

Contents contents_of(const Bundle::Code& code, const Destination& destination) {
  Contents contents{code.architecture, destination.device.model};
  for (const PlanStep& step : code.plan.steps) {
    const KernelPlan& kernel = code.plan.kernels[step.kernel];
    contents.tuned += is_tuned(kernel.base_source);
    contents.winners += static_cast<int>(kernel.winners.size());
  }
  std::set<const Binary*> seen;
  const auto count = [&](const std::shared_ptr<const StepVariant>& variant) {
    const Binary& binary = *variant->code->binary;
    if (!seen.insert(&binary).second) return;
    ++contents.binaries;
    contents.bytes += std::ssize(binary.code) + std::ssize(binary.ptx);
  };
  for_each_variant(code.plan, count);
  std::ranges::for_each(code.repacking, count);
  return contents;
}

}  // namespace

bool export_bundle(const CommonOptions& common, const BundleArguments& arguments) {
  const Descriptor descriptor = Descriptor::load(arguments.file, arguments.kernels);
  if (is_file(arguments.file + "/" + kExportedBundle)) {
    throw std::invalid_argument(arguments.file +
                                ": this is an export: make it again with `kernsmith.export`");
  }
  const std::string path = bundle_path(arguments);
  const std::shared_ptr<Store> store = Store::open(common.db);
  const std::vector<Destination> destinations =
      destinations_named(arguments.architectures, common.device, *store);
  for (const Destination& each : destinations) descriptor.warn_if_no_kernel_for(each.device);

  const Bundle bundle = make_bundle(descriptor.text, destinations, store, descriptor.kernels);
  const std::string bytes = write_bundle(bundle);
  OutputFile file(path);
  file.write(std::as_bytes(std::span(bytes)));
  file.commit();

  const auto kernels = std::ssize(bundle.pipeline.steps);
  Json architectures = Json::array();
  Table table("<<<><");
  for (std::size_t k = 0; k < destinations.size(); ++k) {
    const Contents contents = contents_of(bundle.codes[k], destinations[k]);
    architectures.push_back({{"arch", contents.architecture},
                             {"model", contents.model.empty() ? Json() : Json(contents.model)},
                             {"tuned", contents.tuned},
                             {"winners", contents.winners},
                             {"binaries", contents.binaries},
                             {"bytes", contents.bytes}});
    table.add({contents.architecture, fmt::format("{} of {} tuned", contents.tuned, kernels),
               format_count(contents.winners, "winner"),
               format_bytes(static_cast<double>(contents.bytes)), contents.model});
  }
  if (common.json) {
    print_json({{"name", descriptor.name()},
                {"file", path},
                {"bytes", bytes.size()},
                {"kernels", kernels},
                {"architectures", architectures}});
  } else {
    print_line(fmt::format("Wrote {} to {}: {}, {}.", descriptor.name(), path,
                           format_count(kernels, "kernel"),
                           format_bytes(static_cast<double>(bytes.size()))),
               Style::Bold);
    table.print();
  }
  return true;
}

}  // namespace ks::cli
