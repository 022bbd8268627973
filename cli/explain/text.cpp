#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cli/explain/explanation.h"
#include "cli/text/terminal.h"
#include "cli/text/units.h"

namespace ks::cli {
namespace {

// One label, and the items on as many lines as they need.
void add_list(Table& table, std::string label, const std::vector<std::string>& items) {
  constexpr std::size_t kWidth = 86;
  std::string line;
  for (const std::string& item : items) {
    if (!line.empty() && line.size() + item.size() + 2 > kWidth) {
      table.add({std::exchange(label, ""), std::exchange(line, "") + ","});
    }
    line += (line.empty() ? "" : ", ") + item;
  }
  if (!line.empty()) table.add({label, line});
}

std::vector<std::string> describe(const std::vector<TensorFacts>& tensors) {
  std::vector<std::string> items;
  for (const TensorFacts& tensor : tensors) {
    items.push_back(tensor.name + ": " + describe_tensor(tensor.dtype, tensor.shape));
  }
  return items;
}

std::vector<std::string> describe(const std::vector<Origin>& ops) {
  std::vector<std::string> items;
  for (const Origin& op : ops) items.push_back(op.out + " = " + op.op);
  return items;
}

std::string describe(const Grid& grid, bool is_cuda) {
  const std::int64_t tasks = grid.tasks.count();
  const int threads = grid.threads.count();
  if (is_cuda) return format_count(tasks, "block") + " of " + format_count(threads, "thread");
  return format_count(tasks, "task") + " on " +
         (threads == 0 ? "all threads" : "at most " + format_count(threads, "thread"));
}

std::string_view describe(Step::Role role) {
  if (role == Step::Role::Zeroing) return ", which zeroes a result";
  return role == Step::Role::Fallback ? ", for calls that fail your kernel's guards" : "";
}

double ratio(std::int64_t a, std::int64_t b) {
  return static_cast<double>(a) / static_cast<double>(std::max<std::int64_t>(b, 1));
}

std::string describe(const TrafficFacts& traffic) {
  const auto [requests, sectors] = traffic.counts;
  std::string text =
      fmt::format("{} {}: {}, {:.1f} a request", traffic.is_write ? "writing" : "reading",
                  traffic.name, sectors, ratio(sectors, requests));
  if (traffic.least_sectors == 0) return text;
  return fmt::format("{}, {:.2f} times the least{}", text, ratio(sectors, traffic.least_sectors),
                     traffic.is_broadcast ? " (broadcast)" : "");
}

void add_counters(Table& table, const KernelCounters& counters) {
  std::string label = "sectors";
  for (const TrafficFacts& traffic : counters.traffic)
    table.add({std::exchange(label, ""), describe(traffic)});

  std::multimap<std::int64_t, std::string, std::greater<>> classes;
  std::int64_t total = 0;
  for (const auto& [name, count] : counters.instructions) {
    if (count > 0) classes.emplace(count, name);
    total += count;
  }
  std::vector<std::string> items = {format_count(total, "warp instruction")};
  for (const auto& [count, name] : classes)
    items.push_back(fmt::format("{:.0f}% {}", 100 * ratio(count, total), name));
  add_list(table, "runs", items);
  table.add({"banks", format_count(counters.bank_conflicts, "conflict")},
            counters.bank_conflicts > 0 ? Style::Bad : Style::Plain);
}

void add_jobs(Table& table, const std::vector<Job>& jobs) {
  if (jobs.empty()) return;
  table.add({"tuning", format_count(std::ssize(jobs), "job") + " waiting"});
  for (const Job& job : jobs) {
    if (!job.error.empty()) table.add({"", "the last attempt failed: " + job.error}, Style::Bad);
  }
}

void print(const KernelFacts& kernel) {
  std::vector<std::string> launches;
  for (const Grid& grid : kernel.launches) {
    launches.push_back(describe(grid, kernel.resources.has_value()));
  }
  const StepReport& report = kernel.report;

  Table table("<<");
  table.add({"schedule", report.rendered.schedule + ", " + kernel.shape});
  add_list(table, "fuses", describe(kernel.ops));
  if (!kernel.boundary.empty()) table.add({"apart", kernel.boundary});
  add_list(table, "reads", describe(kernel.reads));
  add_list(table, "writes", describe(kernel.writes));
  table.add(
      {"moves", fmt::format("{}, reading {}", format_bytes(static_cast<double>(kernel.bytes_moved)),
                            report.rendered.vector_type)});
  table.add(
      {"config", fmt::format("{} ({})", report.config.empty() ? "none" : to_string(report.config),
                             names_of(report.source).phrase)});
  add_jobs(table, kernel.jobs);
  add_list(table, "launches", launches);
  if (const auto& resources = kernel.resources) {
    const bool spills = resources->spill_bytes > 0;
    table.add({"uses", fmt::format("{}, {}, {} of shared memory, {:.0f}% occupancy",
                                   format_count(resources->registers, "register"),
                                   spills ? format_bytes(resources->spill_bytes) + " of spills"
                                          : "no spills",
                                   format_bytes(resources->shared_bytes), kernel.occupancy * 100)},
              spills ? Style::Bad : Style::Plain);
  }
  if (kernel.counters) add_counters(table, *kernel.counters);
  table.print();
  for (const std::string& remark : kernel.remarks) print_line("  " + remark, Style::Bad);
}

void print(const std::vector<RepackingFacts>& repacking) {
  if (repacking.empty()) return;
  print_line();
  print_line("Repacked once, when the program is made", Style::Bold);
  Table table("><");
  for (const auto& [reads, bytes] : repacking) {
    add_list(table, format_bytes(static_cast<double>(bytes)) + " from", describe(reads));
  }
  table.print();
}

}  // namespace

void print(const Graph& graph, const Explanation& explanation) {
  const auto workspace = static_cast<double>(explanation.workspace_bytes);
  print_line(fmt::format("{} in {}, moving {}, with {} workspace.",
                         format_count(std::ssize(graph.origins), "op"),
                         format_count(std::ssize(explanation.kernels), "kernel"),
                         format_bytes(static_cast<double>(explanation.bytes_moved)),
                         workspace > 0 ? format_bytes(workspace) + " of" : "no"));
  if (explanation.jobs > 0) {
    print_line(fmt::format("{} waiting: start kernsmithd, or run `kernsmith tune --pending`.",
                           format_count(explanation.jobs, "tuning job")));
  }
  if (!explanation.fault.empty()) print_line("It faults: " + explanation.fault, Style::Bad);
  if (!explanation.not_counted.empty())
    print_line("There are no counters: " + explanation.not_counted + ".", Style::Faint);
  for (std::size_t k = 0; k < explanation.kernels.size(); ++k) {
    print_line();
    const KernelFacts& kernel = explanation.kernels[k];
    print_line(fmt::format("Kernel {}: {}{}", k, kernel.kind, describe(kernel.role)), Style::Bold);
    print(kernel);
  }
  print(explanation.repacking);
  if (explanation.free_ops.empty()) return;
  print_line();
  print_line("Views, constants and unused ops, which take no code", Style::Bold);
  Table table("<<");
  add_list(table, "", describe(explanation.free_ops));
  table.print();
}

}  // namespace ks::cli
