// kernsmith._core.torch. python/kernsmith/backend/native.py has its types.

#include "python/native/torch/bind.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

#include "codegen/descriptor/descriptor.h"
#include "codegen/descriptor/op_table.h"
#include "codegen/ir/factors.h"
#include "codegen/render/remarks.h"
#include "python/native/gil.h"
#include "python/native/kernels.h"
#include "python/native/torch/exchange.h"
#include "python/native/torch/op_signature.h"
#include "python/native/torch/region.h"
#include "tuner/library_choice.h"
#include "tuner/library_default.h"

namespace nb = nanobind;

namespace ks::python {
namespace {

using TensorType = std::pair<std::string_view, std::vector<std::int64_t>>;

std::vector<TensorType> output_types(std::string_view descriptor) {
  const Graph graph = parse_descriptor(descriptor);
  std::vector<TensorType> types;
  for (const Output& output : graph.outputs) {
    const Node& node = graph[output.node];
    types.emplace_back(name_of(node.dtype), evaluate(node.shape, graph.opt_dims()));
  }
  return types;
}

bool has_low_bit_product(std::string_view descriptor) {
  const Graph graph = parse_descriptor(descriptor);
  // Gathering many tiny matrices, such as rotations, costs less than sorting their rows.
  const auto is_expert = [&](NodeId id) {
    constexpr std::int64_t kFewestWeights = 256;
    const Shape& shape = graph[id].shape;
    return is_chosen_matrix(graph, id) &&
           (shape.end()[-2] * shape.back()).evaluate(graph.opt_dims()) >= kFewestWeights;
  };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    // An outer product of positions is no layer.
    return node.kind == NodeKind::Matmul && summed_sizes(graph, node)[0] != 1 &&
           (is_integer(node.dtype) || is_dequantized(graph, node.operands[0]) ||
            is_dequantized(graph, node.operands[1]) || is_expert(node.operands[1]));
  });
}

std::vector<std::string> faults_of(const Pipeline& pipeline) {
  std::vector<std::string> faults;
  for (const Step& step : pipeline.steps) {
    faults.insert(faults.end(), step.faults.begin(), step.faults.end());
  }
  return faults;
}

bool may_fault(std::string_view descriptor) {
  return !faults_of(fuse(parse_descriptor(descriptor))).empty();
}

struct ChoiceRow {
  ChoiceRow(std::string signature, const std::string& name, const std::string& db)
      : work(std::move(signature)), device(open_device(name)->info()), store(Store::open(db)) {}

  std::string work;
  DeviceInfo device;
  std::shared_ptr<Store> store;
};

bool settle_row(ChoiceRow& row, std::string label, std::int64_t bytes_moved, bool ours_by_default,
                std::vector<double> ours, std::vector<double> library) {
  return settle(
      *row.store, row.device, row.work,
      {std::move(label), bytes_moved, ours_by_default, std::move(ours), std::move(library)});
}

bool any_overlap(const nb::sequence& arguments, const std::vector<std::size_t>& written) {
  struct Placed : PlacedFootprint {
    bool is_written;
  };
  std::vector<Placed> tensors;
  std::size_t position = 0;
  for (const nb::handle argument : arguments) {
    const bool is_written = std::ranges::binary_search(written, position++);
    if (auto placed = locate_torch_tensor(argument))
      tensors.push_back({std::move(*placed), is_written});
  }

  // A model has hundreds of tensors, so only those whose ranges of addresses meet are compared.
  std::ranges::sort(tensors, {}, &Placed::address);
  for (auto first = tensors.begin(); first != tensors.end(); ++first) {
    const std::uintptr_t end = first->address + first->footprint.bytes();
    for (auto second = first + 1; second != tensors.end() && second->address < end; ++second) {
      const auto distance = static_cast<std::int64_t>(second->address - first->address);
      if ((first->is_written || second->is_written) &&
          may_overlap(first->footprint, second->footprint, distance))
        return true;
    }
  }
  return false;
}

struct Compiled {
  std::optional<Program> program;  // Until a region takes it over.
};

nb::list compile_regions(const std::vector<std::pair<std::string, std::string>>& given,
                         const std::string& store, bool frozen,
                         const std::vector<std::pair<std::string, nb::bytes>>& callees) {
  std::vector<KernelSnapshot> snapshots;
  for (const auto& [name, package] : callees) {
    for (KernelSnapshot& snapshot : snapshots_in(package))
      snapshots.emplace_back(std::move(snapshot)).callee = name;
  }
  std::vector<Program> programs = [&] {
    const ReleasedGil released;
    std::vector<ProgramSource> sources;
    for (const auto& [descriptor, device] : given)
      sources.push_back({descriptor, open_device(device)});
    return compile_together(sources,
                            {.store = Store::open(store), .frozen = frozen, .kernels = snapshots});
  }();
  nb::list compiled;
  for (Program& program : programs) compiled.append(Compiled{std::move(program)});
  return compiled;
}

void construct(TorchRegion* place, Compiled& compiled, const nb::object& memory,
               std::vector<nb::object> output_dtypes) {
  Program program = std::exchange(compiled.program, std::nullopt).value();
  TorchMemory hooks{.allocate = memory.attr("allocate"),
                    .conform = memory.attr("conform"),
                    .byte = memory.attr("byte"),
                    .output_dtypes = std::move(output_dtypes),
                    .gpu = nb::cast<std::optional<int>>(memory.attr("gpu"))};
  const nb::object make_alarm = memory.attr("alarm");
  if (const auto faults = faults_of(program.pipeline()); !make_alarm.is_none() && !faults.empty()) {
    const nb::object alarm = call_python(make_alarm, faults);
    hooks.fault_word = view_torch_tensor(alarm[0]).data;
    hooks.check_faults = alarm[1];
  }
  new (place) TorchRegion(std::move(program), std::move(hooks));
}

nb::tuple call(TorchRegion& region, const nb::args& arguments) {
  try {
    return region.call(arguments);
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error(error.what());  // What PyTorch's own kernels raise.
  }
}

// The schedule, the ops, the config, whether that is tuned, the schedule, the shape and the
// remarks.
using KernelSummary = std::tuple<std::string_view, std::vector<std::string>, std::string, bool,
                                 std::string, std::string, std::vector<std::string>>;

std::vector<KernelSummary> kernels(const TorchRegion& region) {
  const Program& program = region.program();
  const std::vector<StepReport> reports = program.report(program.graph().opt_dims());
  std::vector<KernelSummary> summaries;
  for (std::size_t i = 0; i < reports.size(); ++i) {
    const Step& step = program.pipeline().steps[i];
    if (step.role == Step::Role::Fallback || step.role == Step::Role::Zeroing) continue;
    std::vector<std::string> ops;
    ops.reserve(step.origins.size());
    for (const int origin : step.origins) ops.push_back(program.graph().origins[origin].op);
    const Problem problem{*step.kernel, program.device().target(), program.graph().opt_dims()};
    const RenderedKernel& rendered = reports[i].rendered;
    summaries.emplace_back(
        kind_name(*step.kernel), std::move(ops), to_string(reports[i].config),
        is_tuned(reports[i].source), rendered.schedule, shape_text(problem),
        remarks_on(program.graph(), program.pipeline(), step, rendered, problem));
  }
  return summaries;
}

}  // namespace

void bind_torch(nb::module_& module) {
  nb::module_ torch = module.def_submodule("torch");
  torch.def("op_names", [] { return descriptor::OpTable::get().names(); });
  torch.def("output_types", output_types);
  torch.def("any_overlap", any_overlap);
  torch.def("has_low_bit_product", has_low_bit_product);
  torch.def("may_fault", may_fault);
  bind_op_signature(torch);
  nb::class_<ChoiceRow>(torch, "Choice")
      .def(nb::init<std::string, std::string, std::string>(), nb::call_guard<ReleasedGil>())
      .def("cache_bytes", [](const ChoiceRow& row) { return row.device.target.cache_bytes; })
      .def(
          "is_ours", [](ChoiceRow& row) { return is_ours(*row.store, row.device, row.work); },
          nb::call_guard<ReleasedGil>())
      .def("is_ours_by_default",
           [](const ChoiceRow& row, std::string_view descriptor, bool reduce_overhead) {
             return is_ours_by_default(parse_descriptor(descriptor), row.device.target,
                                       reduce_overhead ? Goal::LowOverhead : Goal::Speed);
           })
      .def("settle", settle_row, nb::call_guard<ReleasedGil>());
  const nb::class_<Compiled> compiled(torch, "Compiled");
  torch.def("compile_together", compile_regions);
  nb::class_<TorchRegion>(torch, "Region")
      .def("__init__", construct)
      .def("__call__", call)
      .def("kernels", kernels)
      .def(
          "refresh", [](const TorchRegion& region) { region.program().refresh(); },
          nb::call_guard<ReleasedGil>());
}

}  // namespace ks::python
