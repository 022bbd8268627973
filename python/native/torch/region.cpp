#include "python/native/torch/region.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <stdexcept>

#include "python/native/gil.h"
#include "python/native/torch/exchange.h"
#include "runtime/program/call_checks.h"
#include "runtime/program/dim_solver.h"
#include "runtime/program/mirror.h"

namespace nb = nanobind;

namespace ks::python {
namespace {

using Sizes = std::vector<std::int64_t>;

nb::tuple new_tuple(std::size_t size) {
  PyObject* tuple = PyTuple_New(static_cast<Py_ssize_t>(size));
  if (!tuple) throw nb::python_error();
  return nb::steal<nb::tuple>(tuple);
}

void set_item(const nb::tuple& tuple, std::size_t index, nb::object item) {
  PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(index), item.release().ptr());
}

nb::tuple to_tuple(const Sizes& sizes) {
  nb::tuple tuple = new_tuple(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) set_item(tuple, i, nb::int_(sizes[i]));
  return tuple;
}

// A wrong rank is left for the program to refuse.
bool needs_other_strides(const TensorView& view, const Sizes& strides) {
  if (view.shape.size() != strides.size() || std::ranges::count(view.shape, 0) > 0) return false;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != strides[axis]) return true;
  }
  return false;
}

// Weights that are mapped from a checkpoint lie wherever its header ends.
bool is_misaligned(const TensorView& view) {
  return reinterpret_cast<std::uintptr_t>(view.data) % size_of(view.dtype) != 0;
}

// PyTorch's allocator knows which stream uses a block, and which CUDA graph is being captured.
class TorchWorkspace final : public Allocator {
 public:
  TorchWorkspace(const TorchMemory& memory, Device& device) : memory_(memory), device_(device) {}

  void* allocate(std::size_t bytes, Stream /*stream*/) override {
    const HeldGil held;
    std::size_t room = bytes + kAlignment;
    tensor_ = call_python(memory_.allocate, nb::make_tuple(room), nb::make_tuple(1), memory_.byte);
    void* block = view_torch_tensor(tensor_).data;
    std::align(kAlignment, bytes, block, room);
    if (memory_.gpu) return block;
    const HostMirror::Bytes range(static_cast<std::byte*>(block), bytes);
    return mirror_.emplace(device_, std::vector{range}).address_of(range);
  }

  // The tensor goes with this object, whose owner has the GIL by then.
  void release(void* /*block*/, Stream /*stream*/) noexcept override {}

 private:
  static constexpr std::size_t kAlignment = 256;

  const TorchMemory& memory_;
  Device& device_;
  nb::object tensor_;
  std::optional<HostMirror> mirror_;
};

}  // namespace

struct TorchRegion::Layouts {
  struct Fresh {
    nb::tuple shape;
    nb::tuple strides;
  };

  DimValues dims;
  std::vector<NamedDim> named_dims;
  std::vector<Sizes> input_strides;
  std::vector<Fresh> outputs;
};

TorchRegion::TorchRegion(Program program, TorchMemory memory)
    : program_(std::move(program)), memory_(std::move(memory)) {
  if (memory_.output_dtypes.size() != program_.graph().outputs.size()) {
    throw std::invalid_argument("a region needs one dtype for each of its outputs");
  }
}

std::shared_ptr<const TorchRegion::Layouts> TorchRegion::layouts_at(const DimValues& dims) {
  if (latest_ && latest_->dims == dims) return latest_;
  const Graph& graph = program_.graph();
  auto layouts = std::make_shared<Layouts>(Layouts{.dims = dims});
  DimSolver solver(graph.dims);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    solver.set(graph.dims[i].name, dims[i]);
    layouts->named_dims.push_back({graph.dims[i].name, dims[i]});
  }
  check_requirements(graph, dims);
  for (const Input& input : graph.inputs) {
    layouts->input_strides.push_back(evaluate(input.strides, dims));
  }
  for (const Output& output : graph.outputs) {
    layouts->outputs.push_back({to_tuple(evaluate(graph[output.node].shape, dims)),
                                to_tuple(evaluate(output.strides, dims))});
  }
  return latest_ = std::move(layouts);
}

nb::tuple TorchRegion::call(const nb::args& arguments) {
  const Graph& graph = program_.graph();
  const std::size_t inputs = graph.inputs.size();
  const std::size_t outputs = graph.outputs.size();
  if (arguments.size() != inputs + graph.dims.size()) {
    throw nb::type_error("a region takes its inputs, and then its dims");
  }
  DimValues dims;
  for (std::size_t i = inputs; i < arguments.size(); ++i) {
    dims.push_back(nb::cast<std::int64_t>(arguments[i]));
  }
  const std::shared_ptr<const Layouts> layouts = layouts_at(dims);

  std::vector<TensorView> views;
  std::vector<nb::object> copies;
  views.reserve(inputs + outputs);
  for (std::size_t i = 0; i < inputs; ++i) {
    TensorView& view = views.emplace_back(view_torch_tensor(arguments[i]));
    // Some of PyTorch's kernels give other strides or dtypes than they promised to the tracer.
    const Input& input = graph.inputs[i];
    const DType dtype = graph[input.node].dtype;
    const Sizes& strides = layouts->input_strides[i];
    if (input.updated == kNoNode &&
        (view.dtype != dtype || is_misaligned(view) || needs_other_strides(view, strides))) {
      copies.push_back(
          call_python(memory_.conform, arguments[i], to_tuple(strides), name_of(dtype)));
      view = view_torch_tensor(copies.back());
    }
  }
  nb::tuple results = new_tuple(outputs);
  for (std::size_t i = 0; i < outputs; ++i) {
    const auto& [shape, strides] = layouts->outputs[i];
    nb::object tensor = call_python(memory_.allocate, shape, strides, memory_.output_dtypes[i]);
    views.push_back(view_torch_tensor(tensor));
    set_item(results, i, std::move(tensor));
  }

  run({.inputs = std::span(views).first(inputs),
       .outputs = std::span(views).subspan(inputs),
       .dims = layouts->named_dims,
       .fault_word = memory_.fault_word});
  if (memory_.fault_word) call_python(memory_.check_faults);
  return results;
}

void TorchRegion::run(Call call) const {
  TorchWorkspace workspace(memory_, program_.device());
  const bool is_cuda = program_.device().target().is_cuda();
  if (is_cuda) call.allocator = &workspace;
  if (memory_.gpu) call.stream = current_torch_stream(*memory_.gpu);

  const ReleasedGil released;
  if (is_cuda && !memory_.gpu) {
    run_mirrored(program_, call);
  } else {
    program_.run(call);
  }
}

}  // namespace ks::python
