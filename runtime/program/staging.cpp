#include "runtime/program/staging.h"

#include <cstring>
#include <stdexcept>

#include "runtime/program/footprint.h"
#include "runtime/program/program.h"

namespace ks {
namespace {

// Calls copy(packed, strided, bytes) for runs of bytes that cover the tensor in row-major order.
template <typename Copy>
void for_each_run(const Footprint& footprint, const Copy& copy) {
  if (footprint.bytes() == 0) return;
  std::size_t axes = footprint.shape.size();
  std::int64_t run = 1;
  for (; axes > 0 && footprint.strides[axes - 1] == run; --axes) run *= footprint.shape[axes - 1];

  std::vector<std::int64_t> index(axes);
  std::int64_t strided = 0;
  for (std::int64_t packed = 0;; packed += run) {
    const int size = footprint.element_bytes;
    copy(packed * size, strided * size, run * size);
    std::size_t axis = axes;
    for (; axis > 0 && ++index[axis - 1] == footprint.shape[axis - 1]; --axis) {
      strided -= (footprint.shape[axis - 1] - 1) * footprint.strides[axis - 1];
      index[axis - 1] = 0;
    }
    if (axis == 0) return;
    strided += footprint.strides[axis - 1];
  }
}

}  // namespace

DeviceTensor::DeviceTensor(Device& device, DType dtype, std::vector<std::int64_t> shape,
                           std::vector<std::int64_t> strides, std::int64_t offset)
    : device_(&device),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(strides.empty() ? row_major_strides(shape_) : std::move(strides)),
      bytes_(Footprint{size_of(dtype), shape_, strides_}.bytes()),
      memory_(device.allocate(offset * size_of(dtype) + bytes_)),
      data_(memory_.get() + offset * size_of(dtype)) {}

void DeviceTensor::write(const HostTensor& values) {
  if (values.dtype != dtype_ || values.shape != shape_) {
    throw std::invalid_argument("a tensor is written with values of another dtype or shape");
  }
  if (strides_ == row_major_strides(shape_)) {
    return device_->upload(data_, values.bytes.data(), bytes_);
  }
  std::vector<std::byte> image(bytes_);
  for_each_run({size_of(dtype_), shape_, strides_}, [&](auto packed, auto strided, auto bytes) {
    std::memcpy(&image[strided], &values.bytes[packed], bytes);
  });
  device_->upload(data_, image.data(), bytes_);
}

HostTensor DeviceTensor::read() const {
  HostTensor values = HostTensor::zeros(dtype_, shape_);
  if (strides_ == row_major_strides(shape_)) {
    device_->download(values.bytes.data(), data_, bytes_);
    return values;
  }
  std::vector<std::byte> image(bytes_);
  device_->download(image.data(), data_, bytes_);
  for_each_run({size_of(dtype_), shape_, strides_}, [&](auto packed, auto strided, auto bytes) {
    std::memcpy(&values.bytes[packed], &image[strided], bytes);
  });
  return values;
}

ConstantValues constants_among(const Graph& graph, std::span<const HostTensor> inputs) {
  ConstantValues values;
  for (std::size_t i = arguments_of(graph).size(); i < inputs.size(); ++i) {
    values.push_back(
        {graph.inputs[i].name, inputs[i].bytes.data(), inputs[i].dtype, inputs[i].shape});
  }
  return values;
}

std::vector<HostTensor> run_staged(const Program& program, std::span<HostTensor> inputs,
                                   const DimValues& dims, std::int64_t offset) {
  const Graph& graph = program.graph();
  const std::span<const Input> arguments = arguments_of(graph);
  if (inputs.size() != arguments.size() || dims.size() != graph.dims.size()) {
    throw std::invalid_argument("a program needs one value for each of its inputs and dims");
  }
  std::vector<NamedDim> named;
  std::vector<std::vector<std::int64_t>> strides;
  std::vector<TensorView> views;
  for (std::size_t i = 0; i < dims.size(); ++i) named.push_back({graph.dims[i].name, dims[i]});
  for (const Input& input : arguments) strides.push_back(evaluate(input.strides, dims));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    views.push_back({inputs[i].bytes.data(), inputs[i].dtype, inputs[i].shape});
    if (graph.inputs[i].values.empty()) views.back().strides = strides[i];
  }
  program.infer_dims(views, named);  // Refuses wrong inputs before anything is allocated.

  std::vector<DeviceTensor> staged;
  const auto stage = [&](NodeId id, const Strides& declared) {
    staged.emplace_back(program.device(), graph[id].dtype, evaluate(graph[id].shape, dims),
                        evaluate(declared, dims), offset);
  };
  for (const Input& input : arguments) stage(input.node, input.strides);
  for (const Output& output : graph.outputs) stage(output.node, output.strides);
  views.resize(staged.size());
  for (std::size_t i = 0; i < staged.size(); ++i) {
    if (i >= inputs.size()) {
      // So that an element which no kernel writes cannot happen to be right.
      program.device().fill(staged[i].data(), 0xa5, staged[i].bytes());
    } else if (graph.inputs[i].values.empty()) {
      staged[i].write(inputs[i]);
    } else {
      continue;  // A shape tensor stays on the host.
    }
    views[i] = staged[i].view();
  }

  const std::span<const TensorView> all = views;
  program.run(
      {.inputs = all.first(inputs.size()), .outputs = all.subspan(inputs.size()), .dims = named});
  program.synchronize();

  std::vector<HostTensor> outputs;
  for (std::size_t i = 0; i < staged.size(); ++i) {
    if (i >= inputs.size()) {
      outputs.push_back(staged[i].read());
    } else if (graph.inputs[i].updated != kNoNode) {
      inputs[i] = staged[i].read();
    }
  }
  return outputs;
}

}  // namespace ks
