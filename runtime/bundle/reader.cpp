// Reads each version of the format in README.md.

#include <algorithm>
#include <bit>

#include "runtime/bundle/bundle.h"
#include "runtime/bundle/decoder.h"

namespace ks {
namespace bundle_format {
namespace {

constexpr std::int64_t kMostLanes = 64;
constexpr std::int64_t kMostPackedBytes = std::int64_t{1} << 42;
constexpr std::int64_t kMostBoxRows = 256;
constexpr std::int64_t kMostThreads = 1 << 16;
constexpr std::int64_t kWidestAlignment = 1 << 16;

class Reader {
 public:
  explicit Reader(std::string_view file) : in_(file), version_(version_of(file)) {}

  Bundle read() && {
    bundle_.descriptor = in_.text("the descriptor");
    graph_.name = in_.text("the program's name");
    each("the number of dims", [&] { read_dim(); });
    each("the number of inputs", [&] { read_input(); });
    each("the number of outputs", [&] { read_output(); });
    each("the number of requirements", [&] {
      graph_.requirements.push_back({size(), std::string(in_.text("a requirement's message"))});
    });
    pipeline_.slots = sizes();
    if (version_ >= 2) {
      each("the number of packed buffers", [&] {
        pipeline_.packed.push_back(in_.number("a packed buffer's bytes", 0, kMostPackedBytes));
      });
    }
    each("the number of buffers", [&] { read_buffer(); });
    each("the number of steps", [&] { read_step(pipeline_.steps.emplace_back()); });
    if (version_ >= 2) each("the number of repacking steps", [&] { read_repacking_step(); });
    each("the number of architectures", [&] { read_code(); }, kMostArchitectures);
    if (version_ >= 2 && !in_.is_at_end()) read_roles();
    in_.expect_end();
    return std::move(bundle_);
  }

 private:
  template <typename Read>
  void each(std::string_view what, const Read& read_entry, std::int64_t most = kMostEntries) {
    for (auto left = in_.count(what, most); left > 0; --left) read_entry();
  }

  Expr size() { return in_.size(graph_.dims); }
  std::vector<Expr> sizes(std::int64_t most = kMostEntries) { return in_.sizes(graph_.dims, most); }

  NodeId add_node(Node node) {
    graph_.nodes.push_back(std::move(node));
    return static_cast<NodeId>(graph_.nodes.size() - 1);
  }

  void read_dim() {
    Dim& dim = graph_.dims.emplace_back();
    dim.name = in_.text("a dim's name");
    dim.min = in_.number("a dim's min", 0, INT64_MAX);
    dim.opt = in_.number("a dim's opt", dim.min, INT64_MAX);
    dim.max = in_.number("a dim's max", dim.opt, INT64_MAX);
  }

  // `port` is an Input or an Output.
  template <typename Port>
  void read_tensor(Port& port, NodeKind kind) {
    port.name = in_.text("a tensor's name");
    const auto dtype = std::ranges::find(kDTypes, in_.text("a dtype"), &DTypeInfo::name);
    if (dtype == kDTypes.end()) in_.fail("a tensor has an unknown dtype");
    port.node = add_node({.kind = kind, .dtype = dtype->dtype, .shape = sizes(kMostAxes)});
    in_.expect_count("the number of strides", graph_[port.node].shape.size());
    while (port.strides.size() < graph_[port.node].shape.size()) port.strides.push_back(size());
  }

  void read_input() {
    Input& input = graph_.inputs.emplace_back();
    read_tensor(input, NodeKind::Input);
    input.lanes = static_cast<int>(in_.number("the number of lanes", 1, kMostLanes));
    if (in_.flag("whether an input is updated")) input.updated = input.node;
    input.values = sizes();
    if (!input.values.empty() && !holds(graph_[input.node], std::ssize(input.values))) {
      in_.fail("a shape tensor must have one integer for each of its values");
    }
    input.constant = version_ >= 2 && in_.flag("whether an input is a constant");
    const auto is_fixed = [](const Expr& size) {
      return size.is_constant() && size.constant() >= 0;
    };
    if (!input.constant) {
      if (graph_.inputs.size() > 1 && graph_.inputs.end()[-2].constant)
        in_.fail("a call's input follows a constant");
    } else if (!std::ranges::all_of(graph_[input.node].shape, is_fixed) ||
               !std::ranges::all_of(input.strides, is_fixed)) {
      in_.fail("a constant's shape and strides must be fixed");
    }
  }

  static bool holds(const Node& tensor, std::int64_t integers) {
    for (const Expr& extent : tensor.shape) {
      if (!extent.is_constant() || extent.constant() < 1 || integers % extent.constant() != 0) {
        return false;
      }
      integers /= extent.constant();
    }
    return integers == 1 && is_integer(tensor.dtype);
  }

  void read_output() { read_tensor(graph_.outputs.emplace_back(), NodeKind::Empty); }

  void read_buffer() {
    Buffer& buffer = pipeline_.buffers.emplace_back();
    buffer.role = kRoles[in_.index("a buffer's role", kRoles.size())];
    if (buffer.role == Buffer::Role::Input) {
      buffer.index = in_.index("a buffer's input", graph_.inputs.size());
    } else if (buffer.role == Buffer::Role::Output) {
      buffer.index = in_.index("a buffer's output", graph_.outputs.size());
    } else if (buffer.role == Buffer::Role::Workspace) {
      buffer.index = in_.index("a buffer's slot", pipeline_.slots.size());
    } else if (buffer.role == Buffer::Role::Packed) {
      buffer.index = in_.index("a packed buffer", pipeline_.packed.size());
    } else {
      const auto bytes = std::as_bytes(std::span<const char>(in_.text("a constant")));
      const HostTensor data{DType::UInt8, {std::ssize(bytes)}, {bytes.begin(), bytes.end()}};
      buffer.index = add_node({.kind = NodeKind::Constant,
                               .dtype = data.dtype,
                               .shape = {Expr(std::ssize(bytes))},
                               .data = std::make_shared<const HostTensor>(data)});
    }
  }

  void read_repacking_step() {
    Step& step = pipeline_.repacking.emplace_back();
    read_step(step);
    for (const Binding& binding : step.bindings) {
      const Buffer& buffer = pipeline_.buffers[binding.buffer];
      if (buffer.role == Buffer::Role::Packed || buffer.role == Buffer::Role::Constant) continue;
      if (buffer.role != Buffer::Role::Input || !graph_.inputs[buffer.index].constant) {
        in_.fail("a repacking step binds memory that only a call has");
      }
    }
  }

  void read_step(Step& step) {
    each("the number of bindings", [&] {
      step.bindings.push_back({.buffer = in_.index("a bound buffer", pipeline_.buffers.size())});
    });
    each("the number of faults", [&] { step.faults.emplace_back(in_.text("a fault's message")); });
  }

  void read_roles() {
    const auto real = [&] {
      return std::bit_cast<double>(in_.number("a tolerance", 0, INT64_MAX));
    };
    in_.expect_count("the number of roles that follow its end", pipeline_.steps.size());
    bool may_fall_back = false;
    for (Step& step : pipeline_.steps) {
      step.role = kStepRoles[in_.index("a step's role", kStepRoles.size())];
      if (step.role == Step::Role::Fallback && !may_fall_back)
        in_.fail("a fallback follows no user's kernel");
      may_fall_back = step.role == Step::Role::User || step.role == Step::Role::Fallback;
      while (step.role == Step::Role::User && step.tolerances.size() < step.bindings.size()) {
        Tolerance& tolerance = step.tolerances.emplace_back(Tolerance{real()});
        if (in_.flag("whether a tolerance is absolute")) tolerance.absolute = real();
      }
    }
  }

  void read_code() {
    Bundle::Code& code = bundle_.codes.emplace_back();
    code.architecture = in_.text("an architecture", kLongestArchitecture);
    binaries_.clear();
    each("the number of binaries", [&] {
      auto binary = std::make_shared<Binary>();
      binary->code = in_.text("a binary");
      binary->ptx = in_.text("a binary's PTX");
      binaries_.push_back(std::make_shared<LoadedCode>(LoadedCode{.binary = std::move(binary)}));
    });
    in_.expect_count("the number of planned steps", pipeline_.steps.size());
    int first_fault = 1;
    for (const Step& step : pipeline_.steps) {
      read_planned_step(code.plan, first_fault);
      first_fault += static_cast<int>(step.faults.size());
    }
    if (version_ < 2) return;
    in_.expect_count("the number of repacking variants", pipeline_.repacking.size());
    for (const Step& step : pipeline_.repacking) code.repacking.push_back(read_variant(step));
  }

  void read_planned_step(Plan& plan, int first_fault) {
    const std::size_t index = plan.steps.size();
    PlanStep& planned = plan.steps.emplace_back(PlanStep{plan.kernels.size(), first_fault});
    if (version_ >= 2) {
      planned.waits = in_.flag("whether a step waits");
      planned.kernel = in_.index("a step's kernel", plan.kernels.size() + 1);
    }
    if (planned.kernel == plan.kernels.size()) plan.kernels.push_back(read_choices(index));
    const Step& first = pipeline_.steps[plan.kernel_of(index).first_step];
    if (first.bindings.size() != pipeline_.steps[index].bindings.size())
      in_.fail("steps that share a kernel differ in their number of bindings");
  }

  KernelPlan read_choices(std::size_t first_step) {
    const Step& step = pipeline_.steps[first_step];
    KernelPlan planned{.first_step = first_step};
    each("the number of a step's dims", [&] {
      const int id = planned.dims.emplace_back(in_.index("a step's dim", graph_.dims.size()));
      planned.sizes.push_back(Expr::dim(id, {graph_.dims[id].min, graph_.dims[id].max}));
    });
    planned.general = read_variant(step);
    if (!planned.general->rendered.guards.empty()) in_.fail("a general variant has guards");
    planned.base = read_variant(step);
    if (in_.flag("whether a variant is tuned")) planned.base_source = ConfigSource::OptWinner;
    each("the number of winners", [&] {
      const std::string bucket(in_.text("a bucket"));
      planned.winners[bucket] = read_variant(step);
    });
    if (version_ >= 2)
      each("the number of row classes", [&] { planned.row_classes.push_back(read_variant(step)); });
    return planned;
  }

  std::shared_ptr<const StepVariant> read_variant(const Step& step) {
    auto variant = std::make_shared<StepVariant>();
    RenderedKernel& kernel = variant->rendered;
    variant->code = binaries_[in_.index("a variant's binary", binaries_.size())];
    in_.expect_count("the number of alignments", step.bindings.size());
    while (kernel.alignments.size() < step.bindings.size()) {
      kernel.alignments.push_back(
          static_cast<int>(in_.number("an alignment", 1, kWidestAlignment)));
    }
    kernel.guards = sizes();
    kernel.scratch_bytes = size();
    each("the number of launches", [&] {
      kernel.launches.push_back(version_ >= 2 ? read_launch(step) : read_version_1_launch(step));
    });
    return variant;
  }

  Launch read_launch(const Step& step) {
    Launch launch{.tasks = {size(), size(), size()},
                  .threads = read_extents("the number of threads", 0),
                  .tile = size(),
                  .shared_bytes = size(),
                  .cluster = read_extents("a cluster's size", 1)};
    each("the number of arguments", [&] {
      KernelArgument argument(
          kArgumentKinds[in_.index("an argument's kind", kArgumentKinds.size())]);
      if (argument.is_size()) argument.value = size();
      if (argument.kind == KernelArgument::Kind::Binding)
        argument.value = in_.index("an argument's binding", step.bindings.size());
      if (argument.kind == KernelArgument::Kind::TensorMap) {
        argument.value = in_.index("a tensor map's memory", step.bindings.size() + 1) - 1;
        argument.map = std::make_shared<const TensorMap<Expr>>(read_tensor_map());
      }
      launch.arguments.push_back(std::move(argument));
    });
    return launch;
  }

  TensorMap<Expr> read_tensor_map() {
    return {.element_bytes = static_cast<int>(in_.number("the bytes of a map's elements", 1, 2)),
            .box_rows = static_cast<int>(in_.number("the rows of a map's box", 1, kMostBoxRows)),
            .offset = size(),
            .sizes = {size(), size(), size()},
            .strides = {size(), size()}};
  }

  Xyz<int> read_extents(std::string_view what, std::int64_t least_x) {
    const std::int64_t x = in_.number(what, least_x, kMostThreads);
    const std::int64_t y = in_.number(what, 1, kMostThreads / std::max<std::int64_t>(x, 1));
    const std::int64_t z = in_.number(what, 1, kMostThreads / std::max(x * y, y));
    return {x, static_cast<int>(y), static_cast<int>(z)};
  }

  Launch read_version_1_launch(const Step& step) {
    in_.spend_entries(std::ssize(step.bindings));
    Launch launch{.tasks = size(),
                  .threads = in_.number("the number of threads", 0, kMostThreads),
                  .tile = size(),
                  .arguments = memory_arguments(step.bindings.size())};
    for (Expr& scalar : sizes()) launch.arguments.emplace_back(std::move(scalar));
    return launch;
  }

  Decoder in_;
  std::int64_t version_;
  Bundle bundle_;
  Graph& graph_ = bundle_.graph;
  Pipeline& pipeline_ = bundle_.pipeline;
  std::vector<std::shared_ptr<const LoadedCode>> binaries_;  // Of the architecture being read.
};

}  // namespace
}  // namespace bundle_format

Bundle parse_bundle(std::string_view bytes) {
  bundle_format::check_header(bytes, std::ssize(bytes));
  bundle_format::check_checksum(bytes);
  return bundle_format::Reader(bytes).read();
}

}  // namespace ks
