#include "runtime/program/profile.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "codegen/ir/kernel.h"
#include "codegen/reference/inputs.h"
#include "codegen/user/user_kernel.h"
#include "runtime/program/footprint.h"
#include "runtime/program/sized_kernel.h"
#include "runtime/program/staging.h"
#include "runtime/user/translation.h"

namespace ks {
namespace {

// Either limit stands for some seconds of simulation.
constexpr double kMostBytes = 512 << 20;
constexpr double kMostPoints = 2e9;
constexpr double kPointsOfAProductInOne = 8;  // Each costs a multiply-add at most.

void check_size(const Pipeline& pipeline, const DimValues& dims) {
  double bytes = 0;
  double points = 0;
  for (const Buffer& buffer : pipeline.buffers) {
    const std::vector<std::int64_t> shape = evaluate(buffer.shape, dims);
    const std::vector<std::int64_t> strides = evaluate(buffer.strides, dims);
    bytes += static_cast<double>(Footprint{size_of(buffer.dtype), shape, strides}.bytes());
  }
  for (const Step& step : pipeline.steps) {
    const Kernel& kernel = *step.kernel;
    auto count = static_cast<double>(element_count(kernel.shape).evaluate(dims));
    // Attention's domain has the features of both its products.
    if (kernel.attention) count *= 2 / static_cast<double>(kernel.shape.back().constant());
    points += kernel.product || kernel.attention ? count / kPointsOfAProductInOne : count;
  }
  if (bytes > kMostBytes || points > kMostPoints)
    throw std::runtime_error("these sizes are too large to simulate");
}

// A user's kernel may need the valid data that its files hold.
std::vector<HostTensor> inputs_for(const Program& program, const DimValues& dims) {
  const Graph& graph = program.graph();
  std::vector<HostTensor> inputs = reference::generate_inputs(graph, dims);
  const UserKernel* const user = user_kernel_of(program.pipeline());
  if (!user || user->data_dims != dims) return inputs;
  for (const UserKernel::Tensor& tensor : user->tensors) {
    const auto input = std::ranges::find(graph.inputs, tensor.name, &Input::name);
    if (tensor.input) inputs[input - graph.inputs.begin()] = *tensor.input;
  }
  return inputs;
}

// The simulator counts by allocation, so each tensor, packed buffer and slot has its own.
class Buffers {
 public:
  Buffers(const Program& program, const DimValues& dims, Device& device)
      : pipeline_(program.pipeline()) {
    const Graph& graph = program.graph();
    const std::vector<HostTensor> inputs = inputs_for(program, dims);
    for (const Buffer& buffer : pipeline_.buffers) {
      const Key key{buffer.role, buffer.index};
      if (tensors_.contains(key)) continue;
      const auto add = [&](DType dtype, const Shape& shape, const Strides& strides) {
        return &tensors_
                    .try_emplace(key, device, dtype, evaluate(shape, dims), evaluate(strides, dims))
                    .first->second;
      };
      if (buffer.role == Buffer::Role::Input) {
        const Input& input = graph.inputs[buffer.index];
        add(buffer.dtype, graph[input.node].shape, input.strides)->write(inputs[buffer.index]);
      } else if (buffer.role == Buffer::Role::Constant) {
        add(buffer.dtype, graph[buffer.index].shape, {})->write(*graph[buffer.index].data);
      } else if (buffer.role == Buffer::Role::Output) {
        add(buffer.dtype, buffer.shape, buffer.strides);
      } else if (buffer.role == Buffer::Role::Packed) {
        add(DType::UInt8, {pipeline_.packed[buffer.index]}, {});
      } else {
        add(DType::UInt8, {max(pipeline_.slots[buffer.index], 0)}, {});
      }
    }
    const std::vector<StepReport> reports = program.report_repacking();
    for (std::size_t i = 0; i < reports.size(); ++i) {
      const Step& step = pipeline_.repacking[i];
      repack(device, step, reports[i].rendered, *device.load(*reports[i].binary), dims, of(step));
    }
  }

  std::vector<void*> of(const Step& step) const {
    std::vector<void*> addresses;
    for (const Binding& binding : step.bindings) {
      const Buffer& buffer = pipeline_.buffers[binding.buffer];
      addresses.push_back(tensors_.at({buffer.role, buffer.index}).data());
    }
    return addresses;
  }

 private:
  using Key = std::pair<Buffer::Role, int>;

  const Pipeline& pipeline_;
  std::map<Key, DeviceTensor> tensors_;
};

LaunchCounters run(Device& device, const StepReport& report, const DimValues& dims,
                   const StepMemory& memory) {
  const std::shared_ptr<const Module> module = device.load(*report.binary);
  LaunchCounters counters;
  RenderedKernel part = report.rendered;
  for (const Launch& launch : report.rendered.launches) {
    part.launches = {launch};
    SizedKernel kernel(part, *module, dims);
    if (kernel.launch_count() == 0) continue;
    try {
      kernel.launch(memory, nullptr);
      count_last_launch(device, counters);
    } catch (const std::runtime_error& error) {
      throw SimulatedFault(error.what());
    }
  }
  return counters;
}

bool ignores_an_axis(const Kernel& kernel, const Access& access, const DimValues& dims) {
  std::vector<std::int64_t> ignored = evaluate(kernel.shape, dims);
  access.offset.for_each_variable([&](const Atom& variable) {
    if (variable.kind == AtomKind::Axis) ignored[variable.id] = 1;
  });
  return std::ranges::any_of(ignored, [](std::int64_t extent) { return extent > 1; });
}

BufferTraffic least_traffic(const Kernel& kernel, int buffer, bool is_write,
                            const DimValues& dims) {
  BufferTraffic traffic{.binding = buffer, .is_write = is_write};
  double bytes = 0;
  for (const Access& access : kernel.accesses()) {
    if (access.buffer != buffer || (access.load == kNoValue) != is_write) continue;
    bytes += kernel.footprint(access, dims);
    traffic.is_broadcast |= !is_write && ignores_an_axis(kernel, access, dims);
  }
  const KernelBuffer& whole = kernel.buffers[buffer];
  const auto all = static_cast<double>(whole.size.evaluate(dims) * size_of(whole.dtype));
  bytes = kernel.user && (is_write ? whole.written : whole.read) ? all : std::min(bytes, all);
  traffic.least_sectors = static_cast<std::int64_t>(std::ceil(bytes / kSectorBytes));
  return traffic;
}

StepProfile summarise(const Kernel& kernel, const DimValues& dims, const StepMemory& memory,
                      LaunchCounters counters) {
  StepProfile step{.instructions = counters.instructions,
                   .bank_conflicts = counters.bank_conflicts};
  for (const bool is_write : {false, true}) {
    auto& counts = is_write ? counters.writes : counters.reads;
    for (int buffer = 0; buffer < std::ssize(memory.bindings); ++buffer) {
      BufferTraffic traffic = least_traffic(kernel, buffer, is_write, dims);
      traffic.counts = counts[memory.bindings[buffer]];
      if (traffic.least_sectors > 0) step.traffic.push_back(traffic);
    }
    if (counts[memory.scratch].requests > 0)
      step.traffic.push_back({.is_write = is_write, .counts = counts[memory.scratch]});
  }
  return step;
}

}  // namespace

std::vector<StepProfile> profile(const Program& program, const DimValues& dims) {
  check_size(program.pipeline(), dims);
  const std::shared_ptr<Device> device = open_simulator_for(program.device().target());
  const Buffers buffers(program, dims, *device);
  const FaultWord ignored = device->make_fault_word();

  std::vector<StepProfile> steps;
  for (const StepReport& report : program.report(dims)) {
    const Step& step = program.pipeline().steps[steps.size()];
    const std::vector<void*> bindings = buffers.of(step);
    const Memory scratch = device->allocate(report.rendered.scratch_bytes.evaluate(dims));
    const StepMemory memory{bindings, scratch.get(), ignored.device};
    steps.push_back(summarise(*step.kernel, dims, memory, run(*device, report, dims, memory)));
  }
  return steps;
}

}  // namespace ks
