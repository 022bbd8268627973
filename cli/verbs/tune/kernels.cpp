#include "cli/verbs/tune/kernels.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/text/units.h"

namespace ks::cli {
namespace {

double speedup(const KernelReport& kernel) {
  return kernel.best.seconds > 0 && kernel.baseline.seconds > 0
             ? kernel.baseline.seconds / kernel.best.seconds
             : 1;
}

std::string describe_counts(const CandidateCounts& counts) {
  if (counts.legal == 0) return "";  // No search began here.
  std::string text =
      fmt::format(": {} of {} timed", counts.timed, format_count(counts.legal, "config"));
  if (counts.resumed > 0) text += fmt::format(", {} known from before", counts.resumed);
  if (counts.skipped > 0) text += fmt::format(", {} skipped", counts.skipped);
  if (counts.failed > 0) text += fmt::format(", {} failed", counts.failed);
  return text;
}

Json to_json(const TimedConfig& timed) {
  return {{"config", timed.config},
          {"vector_type", timed.vector_type},
          {"seconds", timed.seconds},
          {"spread_seconds", timed.spread}};
}

void print_comparison(const KernelReport& kernel, bool estimated) {
  Table table("<>><<<");
  const auto add = [&](const char* label, const TimedConfig& timed, std::string verdict,
                       Style style) {
    if (timed.seconds <= 0) return;
    const double rate = static_cast<double>(kernel.bytes_moved) / timed.seconds;
    table.add({label, describe_time(timed.seconds, estimated),
               (estimated ? "~" : "") + format_bytes(rate) + "/s", timed.vector_type,
               to_string(timed.config), std::move(verdict)},
              style);
  };
  add("default", kernel.baseline, "", Style::Plain);
  add("best", kernel.best,
      without_overlap(kernel.best.config) == kernel.baseline.config
          ? "(the default)"
          : fmt::format("{}{:.2f}× as fast", estimated ? "~" : "", speedup(kernel)),
      Style::Good);
  const double gain = kernel.best.seconds > 0 ? kernel.generated_seconds / kernel.best.seconds : 0;
  add("generated", {.seconds = kernel.generated_seconds},
      gain > 0 ? fmt::format("takes {}{:.2f}× as long", estimated ? "~" : "", gain) : "",
      Style::Plain);
  table.print();
}

}  // namespace

Json kernel_json(const KernelReport& kernel) {
  const CandidateCounts& counts = kernel.candidates;
  Json json = {{"indices", kernel.steps},
               {"skeleton", kernel.kind},
               {"bytes_moved", kernel.bytes_moved},
               {"default", to_json(kernel.baseline)},
               {"best", to_json(kernel.best)},
               {"speedup", speedup(kernel)},
               {"candidates",
                {{"legal", counts.legal},
                 {"timed", counts.timed},
                 {"resumed", counts.resumed},
                 {"skipped", counts.skipped},
                 {"failed", counts.failed}}},
               {"failures", kernel.failures},
               {"disturbed", kernel.was_disturbed}};
  if (kernel.generated_seconds > 0) json["generated_seconds"] = kernel.generated_seconds;
  if (!kernel.error.empty()) json["error"] = kernel.error;
  return json;
}

void print_kernel(const KernelReport& kernel, bool estimated) {
  constexpr std::size_t kFailuresShown = 3;
  std::vector<std::string> indices;
  for (const int step : kernel.steps) indices.push_back(std::to_string(step));
  if (!indices.empty()) {
    print_line(fmt::format(
        "Kernel{} {} ({}, {} moved){}", indices.size() > 1 ? "s" : "", join(indices), kernel.kind,
        format_bytes(static_cast<double>(kernel.bytes_moved)), describe_counts(kernel.candidates)));
  }
  print_comparison(kernel, estimated);
  for (std::size_t k = 0; k < std::min(kernel.failures.size(), kFailuresShown); ++k) {
    print_line("  failed: " + kernel.failures[k], Style::Faint);
  }
  if (kernel.was_disturbed) {
    print_line("  Other work kept the device busy. Tuning again when it is idle may find better.",
               Style::Faint);
  }
  if (!kernel.error.empty()) print_line("  not tuned: " + kernel.error, Style::Bad);
}

std::string describe_progress(std::string name, const TuneProgress& progress, bool estimated) {
  if (progress.kernels > 1) name += fmt::format(" {}/{}", progress.kernel + 1, progress.kernels);
  const KernelReport& kernel = progress.so_far;
  if (progress.waiting) return name + ": waiting for another search to free the device";
  if (progress.put_off) return name + ": waiting for other work to leave the device";
  if (!kernel.error.empty()) return name + ": " + kernel.error;
  if (kernel.candidates.timed > 0) name += fmt::format(": {} timed", kernel.candidates.timed);
  if (kernel.best.seconds <= 0) return name;
  return fmt::format("{}, best {} as {}", name, describe_time(kernel.best.seconds, estimated),
                     kernel.best.vector_type);
}

}  // namespace ks::cli
