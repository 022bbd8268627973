#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/report.h"
#include "runtime/program/program.h"

namespace ks::cli {
namespace {

struct TensorFacts {
  std::string name;
  DType dtype;
  std::vector<std::int64_t> shape;
};

struct KernelFacts {
  std::string_view skeleton;
  std::vector<Origin> ops;
  std::string boundary;
  std::vector<TensorFacts> reads;
  std::vector<TensorFacts> writes;
  StepReport report;
  std::int64_t bytes_moved = 0;
  std::vector<Grid> launches;
  std::optional<Resources> resources;  // On CUDA, as is `occupancy`.
  double occupancy = 0;
};

struct Explanation {
  std::vector<KernelFacts> kernels;
  std::vector<Origin> free_ops;  // Views, constants and unused ops, which take no code.
  std::int64_t bytes_moved = 0;
  std::int64_t workspace_bytes = 0;
};

struct SourceNames {
  const char* key;
  const char* phrase;
};

SourceNames names_of(ConfigSource source) {
  switch (source) {
    case ConfigSource::Default:
      return {"default", "the default; not tuned yet"};
    case ConfigSource::Winner:
      return {"tuned", "tuned for these sizes"};
    case ConfigSource::OptWinner:
      return {"tuned_at_opt", "tuned at the opt sizes"};
    case ConfigSource::Forced:
      return {"forced", "set by the caller"};
    case ConfigSource::General:
      break;
  }
  return {"general", "the general variant, as these sizes fail the fast one's guards"};
}

// The descriptor's name for the value `node` that a buffer holds.
std::string tensor_name(const Graph& graph, const Buffer& buffer, NodeId node) {
  if (buffer.role == Buffer::Role::Input) return graph.inputs[buffer.index].name;
  if (buffer.role == Buffer::Role::Output) return graph.outputs[buffer.index].name;
  const int origin = graph[node].origin;
  const std::string kind = buffer.role == Buffer::Role::Constant ? "constant" : "temporary";
  return origin < 0 ? kind : fmt::format("{} ({})", graph.origins[origin].out, kind);
}

KernelFacts examine(const Program& program, const Step& step, const StepReport& report,
                    const DimValues& dims) {
  const Graph& graph = program.graph();
  const Target& target = program.device().target();
  KernelFacts facts{.skeleton = skeleton_name(*step.kernel),
                    .boundary = step.boundary,
                    .report = report,
                    .bytes_moved = bytes_moved({*step.kernel, target, dims})};
  for (const int origin : step.origins) facts.ops.push_back(graph.origins[origin]);
  for (const Binding& binding : step.bindings) {
    const Buffer& buffer = program.pipeline().buffers[binding.buffer];
    const auto holding = [&](NodeId node) {
      return TensorFacts{tensor_name(graph, buffer, node), buffer.dtype,
                         evaluate(buffer.shape, dims)};
    };
    if (binding.before != kNoNode) facts.reads.push_back(holding(binding.before));
    if (binding.after != kNoNode) facts.writes.push_back(holding(binding.after));
  }
  int threads = 1;
  for (const Launch& launch : report.rendered.launches) {
    const Grid grid{launch.tasks.evaluate(dims), launch.threads};
    if (grid.tasks > 0) facts.launches.push_back(grid);
    threads = std::max(threads, launch.threads);
  }
  if (target.is_cuda()) {
    facts.resources = resources_of(*report.binary);
    facts.occupancy = occupancy(target.sm, *facts.resources, threads);
  }
  return facts;
}

std::vector<Origin> ops_in_no_kernel(const Program& program) {
  const std::vector<Origin>& all = program.graph().origins;
  std::vector<bool> is_fused(all.size());
  for (const Step& step : program.pipeline().steps) {
    for (const int origin : step.origins) is_fused[origin] = true;
  }
  std::vector<Origin> ops;
  for (std::size_t k = 0; k < all.size(); ++k) {
    if (!is_fused[k]) ops.push_back(all[k]);
  }
  return ops;
}

Explanation examine(const Program& program, const DimValues& dims) {
  Explanation explanation;
  const std::vector<StepReport> reports = program.report(dims);
  std::int64_t scratch = 0;
  for (std::size_t k = 0; k < reports.size(); ++k) {
    explanation.kernels.push_back(examine(program, program.pipeline().steps[k], reports[k], dims));
    explanation.bytes_moved += explanation.kernels.back().bytes_moved;
    scratch = std::max(scratch, reports[k].rendered.scratch_bytes.evaluate(dims));
  }
  explanation.free_ops = ops_in_no_kernel(program);
  explanation.workspace_bytes = scratch;
  for (const Expr& slot : program.pipeline().slots)
    explanation.workspace_bytes += slot.evaluate(dims);
  return explanation;
}

Json to_json(const std::vector<TensorFacts>& tensors) {
  Json json = Json::array();
  for (const TensorFacts& tensor : tensors) {
    json.push_back(
        {{"name", tensor.name}, {"dtype", name_of(tensor.dtype)}, {"shape", tensor.shape}});
  }
  return json;
}

Json to_json(const std::vector<Origin>& ops) {
  Json json = Json::array();
  for (const Origin& op : ops) json.push_back({{"path", op.path}, {"op", op.op}, {"out", op.out}});
  return json;
}

Json to_json(const KernelFacts& kernel) {
  Json json = {{"skeleton", kernel.skeleton},
               {"ops", to_json(kernel.ops)},
               {"boundary", kernel.boundary},
               {"reads", to_json(kernel.reads)},
               {"writes", to_json(kernel.writes)},
               {"bytes_moved", kernel.bytes_moved},
               {"config", kernel.report.config},
               {"config_source", names_of(kernel.report.source).key},
               {"vector_type", kernel.report.rendered.vector_type},
               {"launches", Json::array()}};
  for (const Grid& grid : kernel.launches) {
    json["launches"].push_back({{"tasks", grid.tasks}, {"threads", grid.threads}});
  }
  if (const auto& resources = kernel.resources) {
    json["registers"] = resources->registers;
    json["spill_bytes"] = resources->spill_bytes;
    json["shared_bytes"] = resources->shared_bytes;
    json["occupancy"] = kernel.occupancy;
  }
  return json;
}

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
  if (is_cuda)
    return format_count(grid.tasks, "block") + " of " + format_count(grid.threads, "thread");
  return format_count(grid.tasks, "task") + " on " +
         (grid.threads == 0 ? "all threads" : "at most " + format_count(grid.threads, "thread"));
}

void print(const KernelFacts& kernel) {
  std::vector<std::string> launches;
  for (const Grid& grid : kernel.launches) {
    launches.push_back(describe(grid, kernel.resources.has_value()));
  }
  const StepReport& report = kernel.report;

  Table table("<<");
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
  table.print();
}

void print(const Graph& graph, const Explanation& explanation) {
  const auto workspace = static_cast<double>(explanation.workspace_bytes);
  print_line(fmt::format("{} in {}, moving {}, with {} workspace.",
                         format_count(std::ssize(graph.origins), "op"),
                         format_count(std::ssize(explanation.kernels), "kernel"),
                         format_bytes(static_cast<double>(explanation.bytes_moved)),
                         workspace > 0 ? format_bytes(workspace) + " of" : "no"));
  for (std::size_t k = 0; k < explanation.kernels.size(); ++k) {
    print_line();
    print_line(fmt::format("Kernel {}: {}", k, explanation.kernels[k].skeleton), Style::Bold);
    print(explanation.kernels[k]);
  }
  if (explanation.free_ops.empty()) return;
  print_line();
  print_line("Views, constants and unused ops, which take no code", Style::Bold);
  Table table("<<");
  add_list(table, "", describe(explanation.free_ops));
  table.print();
}

}  // namespace

bool explain(const CommonOptions& common, const ExplainArguments& arguments) {
  const Descriptor descriptor = Descriptor::load(arguments.file);
  const DimValues dims = choose_dims(descriptor, arguments.dims);
  const Program program(descriptor.graph, open_device(common.device),
                        {.store = Store::open(common.db), .frozen = true});
  const DeviceInfo& device = program.device().info();
  const Explanation explanation = examine(program, dims);

  if (common.json) {
    Json kernels = Json::array();
    for (const KernelFacts& kernel : explanation.kernels) kernels.push_back(to_json(kernel));
    print_json({{"name", descriptor.name()},
                {"device", device.name},
                {"dims", dims_json(descriptor.graph, dims)},
                {"bytes_moved", explanation.bytes_moved},
                {"workspace_bytes", explanation.workspace_bytes},
                {"kernels", kernels},
                {"free_ops", to_json(explanation.free_ops)}});
  } else {
    print_line(headline(descriptor, device, dims), Style::Bold);
    print(descriptor.graph, explanation);
  }
  return true;
}

}  // namespace ks::cli
