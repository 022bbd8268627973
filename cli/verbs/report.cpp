#include "cli/verbs/report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/text/units.h"

namespace ks::cli {

void print_json(const Json& report) {
  // A path need not be valid UTF-8.
  std::puts(report.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

void report_error(const CommonOptions& common, const std::string& message) {
  if (common.json) print_json({{"error", message}});
  print_line("kernsmith: " + message, Style::Plain, stderr);
}

Json dims_json(const Graph& graph, const DimValues& dims) {
  Json json = Json::object();
  for (std::size_t k = 0; k < dims.size(); ++k) json[graph.dims[k].name] = dims[k];
  return json;
}

Json totals_json(const StoreTotals& totals) {
  return {{"binaries", totals.binaries},
          {"binary_bytes", totals.binary_bytes},
          {"measurements", totals.measurements},
          {"winners", totals.winners},
          {"jobs", totals.jobs}};
}

std::string headline(const Descriptor& descriptor, const DeviceInfo& device,
                     const DimValues& dims) {
  std::string text = fmt::format("{} on {}", descriptor.name(), device.name);
  for (std::size_t k = 0; k < dims.size(); ++k) {
    text += fmt::format("{} {}={}", k == 0 ? " at" : "", descriptor.graph.dims[k].name, dims[k]);
  }
  return text + " · " + device.model;
}

std::string describe_totals(const StoreTotals& totals) {
  return fmt::format("{} ({}), {}, {}, {} waiting",
                     format_count(totals.binaries, "compiled kernel"),
                     format_bytes(static_cast<double>(totals.binary_bytes)),
                     format_count(totals.measurements, "measurement"),
                     format_count(totals.winners, "winner"), format_count(totals.jobs, "job"));
}

std::string describe_tensor(DType dtype, std::span<const std::int64_t> shape) {
  return std::string(name_of(dtype)) + format_shape(shape);
}

std::string describe_time(double seconds, bool estimated) {
  return (estimated ? "~" : "") + format_seconds(seconds);
}

}  // namespace ks::cli
