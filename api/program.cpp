#include "runtime/program/program.h"

#include "convert.h"
#include "kernsmith/kernsmith.h"
#include "runtime/bundle/export_folder.h"
#include "runtime/program/footprint.h"

namespace kernsmith::inline v2 {
namespace {

// A call in the runtime's types. It keeps its memory, so that using it again allocates nothing.
class CallBuffer {
 public:
  ks::Call convert(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                   const RunOptions& options) {
    tensors_.clear();
    for (const std::span<const TensorView> views : {inputs, outputs}) {
      for (const TensorView& view : views) {
        tensors_.push_back({view.data, to_internal(view.dtype), view.shape, view.strides});
      }
    }
    dims_.clear();
    for (const DimValue& dim : options.dims) dims_.push_back({dim.name, dim.value});
    return {.inputs = std::span(tensors_).first(inputs.size()),
            .outputs = std::span(tensors_).subspan(inputs.size()),
            .dims = dims_,
            .stream = options.stream};
  }

 private:
  std::vector<ks::TensorView> tensors_;
  std::vector<ks::NamedDim> dims_;
};

class CallersAllocator final : public ks::Allocator {
 public:
  explicit CallersAllocator(kernsmith::Allocator* theirs) : theirs_(theirs) {}

  void* allocate(std::size_t bytes, Stream stream) override {
    return theirs_->allocate(bytes, stream);
  }
  void release(void* block, Stream stream) noexcept override { theirs_->release(block, stream); }

 private:
  kernsmith::Allocator* theirs_;
};

// `ports` are some of a graph's inputs, or its outputs.
template <typename Port>
std::vector<TensorLayout> layouts_of(const ks::Graph& graph, std::span<const Port> ports,
                                     const ks::DimValues& dims) {
  std::vector<TensorLayout> layouts;
  for (const Port& port : ports) {
    const ks::Node& node = graph[port.node];
    const ks::Footprint footprint{ks::size_of(node.dtype), ks::evaluate(node.shape, dims),
                                  ks::evaluate(port.strides, dims)};
    layouts.push_back({.dtype = to_public(node.dtype),
                       .shape = footprint.shape,
                       .strides = footprint.strides,
                       .bytes = static_cast<std::size_t>(footprint.bytes())});
  }
  return layouts;
}

ks::ConstantValues values_of(std::span<const Constant> constants) {
  using Place = ks::ConstantValue::Place;
  ks::ConstantValues values;
  for (const auto& [name, tensor, is_on_device, owner] : constants) {
    values.push_back({.name = name,
                      .data = tensor.data,
                      .dtype = to_internal(tensor.dtype),
                      .shape = {tensor.shape.begin(), tensor.shape.end()},
                      .strides = {tensor.strides.begin(), tensor.strides.end()},
                      .place = is_on_device ? Place::Device : Place::Host,
                      .owner = owner});
  }
  return values;
}

}  // namespace

std::string_view version() { return KERNSMITH_VERSION; }

struct [[gnu::visibility("hidden")]] Program::State {
  explicit State(ks::Program compiled) : program(std::move(compiled)) {
    const ks::Graph& graph = program.graph();
    for (const ks::Dim& dim : graph.dims) dims.push_back({dim.name, dim.min, dim.opt, dim.max});
    for (const ks::Input& input : graph.inputs) {
      (input.constant ? constants : inputs)
          .push_back({.name = input.name,
                      .dtype = to_public(graph[input.node].dtype),
                      .is_shape_tensor = !input.values.empty(),
                      .is_written = input.updated != ks::kNoNode});
    }
    for (const ks::Output& output : graph.outputs) {
      outputs.push_back(
          {.name = output.name, .dtype = to_public(graph[output.node].dtype), .is_written = true});
    }
  }

  ks::Program program;
  std::vector<DimInfo> dims;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> constants;
};

Program::Program(std::string_view descriptor, const CompileOptions& options)
    : state_(std::make_shared<State>(ks::Program(std::string(descriptor),
                                                 ks::open_device(options.device),
                                                 {.store = ks::Store::open(options.store),
                                                  .frozen = options.frozen,
                                                  .kernels = ks::take_snapshots(options.kernels)},
                                                 values_of(options.constants)))) {}

Program Program::load(const std::string& path, const std::string& device,
                      std::span<const Constant> constants) {
  Program loaded;
  loaded.state_ = std::make_shared<State>(
      ks::load_program(path, ks::open_device(device), values_of(constants)));
  return loaded;
}

Program Program::load(std::span<const std::byte> bundle, const std::string& device,
                      std::span<const Constant> constants) {
  const ks::Bundle parsed =
      ks::parse_bundle({reinterpret_cast<const char*>(bundle.data()), bundle.size()});
  Program loaded;
  loaded.state_ = std::make_shared<State>(
      ks::load_bundle(parsed, ks::open_device(device), values_of(constants)));
  return loaded;
}

const std::string& Program::device() const { return state_->program.device().info().name; }

const std::vector<DimInfo>& Program::dims() const { return state_->dims; }

const std::vector<TensorInfo>& Program::inputs() const { return state_->inputs; }

const std::vector<TensorInfo>& Program::outputs() const { return state_->outputs; }

const std::vector<TensorInfo>& Program::constants() const { return state_->constants; }

std::vector<TensorLayout> Program::constant_layouts() const {
  const ks::Graph& graph = state_->program.graph();
  return layouts_of(graph, ks::constants_of(graph), {});
}

void* Program::state(std::string_view name) const { return state_->program.state(name).get(); }

std::vector<TensorLayout> Program::input_layouts(std::span<const DimValue> dims) const {
  const ks::Graph& graph = state_->program.graph();
  return layouts_of(graph, ks::arguments_of(graph), resolve(graph, dims));
}

std::vector<TensorLayout> Program::output_layouts(std::span<const TensorView> inputs,
                                                  std::span<const DimValue> dims) const {
  CallBuffer buffer;
  const ks::Call call = buffer.convert(inputs, {}, {.dims = dims});
  const ks::Graph& graph = state_->program.graph();
  return layouts_of(graph, std::span(graph.outputs),
                    state_->program.infer_dims(call.inputs, call.dims));
}

void Program::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                  const RunOptions& options) const {
  thread_local CallBuffer buffer;
  CallersAllocator allocator(options.allocator);
  ks::Call call = buffer.convert(inputs, outputs, options);
  if (options.allocator) call.allocator = &allocator;
  state_->program.run(call);
}

void Program::synchronize(Stream stream) const { state_->program.synchronize(stream); }

Counters Program::counters() const {
  const ks::ProgramCounters counted = state_->program.counters();
  return {.kernels = counted.kernels,
          .compiles = counted.compiles,
          .cache_hits = counted.cache_hits,
          .tuned = counted.tuned,
          .fallbacks = counted.fallbacks};
}

}  // namespace kernsmith::inline v2
