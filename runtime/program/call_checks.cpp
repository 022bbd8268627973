#include "runtime/program/call_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "runtime/program/constants.h"
#include "runtime/program/dim_solver.h"

namespace ks {
namespace {

template <typename... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) {
  throw std::invalid_argument(fmt::format(format, std::forward<Values>(values)...));
}

// Inputs are numbered first, then outputs.
std::string tensor_name(const Graph& graph, std::size_t tensor) {
  const std::size_t inputs = arguments_of(graph).size();
  if (tensor < inputs) return fmt::format("input '{}'", graph.inputs[tensor].name);
  return fmt::format("output '{}'", graph.outputs[tensor - inputs].name);
}

template <typename Port>
void check_count(std::span<const Port> ports, std::size_t given, std::string_view kind) {
  if (given == ports.size()) return;
  std::string names;
  for (const Port& port : ports) names += (names.empty() ? "" : ", ") + port.name;
  refuse("the program has {} {}(s) ({}), but was given {}", ports.size(), kind, names, given);
}

// Whether a view is surely the shape tensor that the descriptor says it is.
bool holds_values(const Graph& graph, const Input& input, const TensorView& view) {
  const Node& node = graph[input.node];
  const auto same = [](std::int64_t size, const Expr& declared) {
    return declared.is_constant() && declared.constant() == size;
  };
  return view.data && view.dtype == node.dtype &&
         std::ranges::equal(view.shape, node.shape, same) &&
         (view.strides.empty() || view.strides.size() == view.shape.size());
}

std::int64_t value_at(const TensorView& view, std::int64_t position) {
  std::int64_t offset = view.strides.empty() ? position : 0;
  for (std::size_t axis = view.strides.size(); axis-- > 0;) {
    offset += position % view.shape[axis] * view.strides[axis];
    position /= view.shape[axis];
  }
  const int bytes = size_of(view.dtype);
  std::uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(view.data) + offset * bytes, bytes);
  return Scalar::from_bits(view.dtype, bits).integer();
}

void bind_shape(DimSolver& solver, const std::string& name, const Node& node,
                const TensorView& view) {
  if (view.dtype != node.dtype) {
    refuse("{} is {}, but must be {}", name, name_of(view.dtype), name_of(node.dtype));
  }
  if (view.shape.size() != node.shape.size()) {
    refuse("{} has {} axes, but must have {}", name, view.shape.size(), node.shape.size());
  }
  if (!view.strides.empty() && view.strides.size() != view.shape.size()) {
    refuse("{} has {} axes, but {} strides", name, view.shape.size(), view.strides.size());
  }
  for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
    if (view.shape[axis] < 0) refuse("axis {} of {} has a negative size", axis, name);
    solver.equate(node.shape[axis], view.shape[axis],
                  [&] { return fmt::format("axis {} of {}", axis, name); });
  }
}

void bind_strides(DimSolver& solver, const std::string& name, const Strides& declared,
                  const TensorView& view) {
  const bool is_empty = std::ranges::count(view.shape, 0) > 0;
  const std::vector<std::int64_t> contiguous = row_major_strides(view.shape);
  for (std::size_t axis = 0; axis < declared.size(); ++axis) {
    if (is_empty || view.shape[axis] == 1) {
      solver.leave_free(declared[axis]);
    } else {
      solver.equate(declared[axis], view.strides.empty() ? contiguous[axis] : view.strides[axis],
                    [&] { return fmt::format("the stride of axis {} of {}", axis, name); });
    }
  }
}

DimValues bind(const Graph& graph, const Call& call, std::size_t outputs) {
  check_count(arguments_of(graph), call.inputs.size(), "input");
  DimSolver solver(graph.dims);
  for (const NamedDim& dim : call.dims) solver.set(dim.name, dim.value);

  // The first equation that fails is the one that is reported, so sizes come before strides.
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Input& input = graph.inputs[i];
    const std::string name = tensor_name(graph, i);
    bind_shape(solver, name, graph[input.node], call.inputs[i]);
    if (input.values.empty()) continue;
    if (!call.inputs[i].data) refuse("{} is null", name);
    if (!holds_values(graph, input, call.inputs[i])) continue;  // Its shape will be refused.
    for (std::size_t k = 0; k < input.values.size(); ++k) {
      solver.equate(input.values[k], value_at(call.inputs[i], k),
                    fmt::format("element {} of {}", k, name));
    }
  }
  const std::size_t first_output = call.inputs.size();
  for (std::size_t i = 0; i < outputs; ++i) {
    bind_shape(solver, tensor_name(graph, first_output + i), graph[graph.outputs[i].node],
               call.outputs[i]);
  }
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    bind_strides(solver, tensor_name(graph, i), graph.inputs[i].strides, call.inputs[i]);
  }
  for (std::size_t i = 0; i < outputs; ++i) {
    bind_strides(solver, tensor_name(graph, first_output + i), graph.outputs[i].strides,
                 call.outputs[i]);
  }

  DimValues dims = solver.solve();
  check_requirements(graph, dims);
  return dims;
}

}  // namespace

void check_requirements(const Graph& graph, const DimValues& dims) {
  for (const Requirement& requirement : graph.requirements) {
    if (requirement.must_be_zero.evaluate(dims) == 0) continue;
    std::vector<bool> used(dims.size());
    requirement.must_be_zero.for_each_variable([&](const Atom& atom) { used[atom.id] = true; });
    std::string values;
    for (std::size_t id = 0; id < dims.size(); ++id) {
      if (!used[id]) continue;
      values += fmt::format("{}{} = {}", values.empty() ? "" : ", ", graph.dims[id].name, dims[id]);
    }
    refuse("{} ({})", requirement.message, values);
  }
}

DimValues bind_dims(const Graph& graph, const Call& call) {
  check_count(std::span(graph.outputs), call.outputs.size(), "output");
  return bind(graph, call, graph.outputs.size());
}

DimValues bind_input_dims(const Graph& graph, const Call& call) { return bind(graph, call, 0); }

void make_call_key(const Graph& graph, const Call& call, std::vector<std::int64_t>& key) {
  key.clear();
  for (const std::span<const TensorView> views : {call.inputs, call.outputs}) {
    key.push_back(std::ssize(views));
    for (const TensorView& view : views) {
      key.push_back(static_cast<std::int64_t>(view.dtype) | std::ssize(view.shape) << 8 |
                    std::ssize(view.strides) << 32);
      for (const std::int64_t size : view.shape) key.push_back(size);
      for (const std::int64_t stride : view.strides) key.push_back(stride);
    }
  }
  key.push_back(std::ssize(call.dims));
  for (const NamedDim& dim : call.dims) {
    key.push_back(std::ranges::find(graph.dims, dim.name, &Dim::name) - graph.dims.begin());
    key.push_back(dim.value);
  }
  for (std::size_t i = 0; i < std::min(call.inputs.size(), graph.inputs.size()); ++i) {
    const Input& input = graph.inputs[i];
    if (input.values.empty() || !holds_values(graph, input, call.inputs[i])) continue;
    for (std::size_t k = 0; k < input.values.size(); ++k)
      key.push_back(value_at(call.inputs[i], k));
  }
}

AddressCheck::AddressCheck(const Graph& graph) : graph_(&graph) {
  const auto add = [&](const Node& node, const Strides& strides, bool written) {
    const std::vector<std::int64_t> zeros(node.shape.size());
    tensors_.push_back({&node.shape, &strides, {size_of(node.dtype), zeros, zeros}, 0, written});
  };
  for (const Input& input : arguments_of(graph)) {
    add(graph[input.node], input.strides, input.updated != kNoNode);
  }
  for (const Output& output : graph.outputs) add(graph[output.node], output.strides, true);
}

void AddressCheck::resize(const DimValues& dims) {
  const auto update = [&](std::vector<std::int64_t>& values, const std::vector<Expr>& sizes) {
    bool changed = false;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const std::int64_t value = sizes[i].evaluate(dims);
      changed |= std::exchange(values[i], value) != value;
    }
    return changed;
  };
  placements_.clear();
  for (int index = 0; index < std::ssize(tensors_); ++index) {
    Tensor& tensor = tensors_[index];
    bool changed = update(tensor.footprint.shape, *tensor.shape);
    changed |= update(tensor.footprint.strides, *tensor.strides);
    if (changed && tensor.written && may_overlap_itself(tensor.footprint)) {
      refuse("{} is written, but its strides let elements overlap", tensor_name(*graph_, index));
    }
    tensor.bytes = tensor.footprint.bytes();
    if (tensor.bytes > 0) placements_.push_back({.tensor = index});
  }
}

void AddressCheck::check(const Call& call) {
  const int inputs = static_cast<int>(call.inputs.size());
  for (Placement& placement : placements_) {
    const int index = placement.tensor;
    const TensorView& view = index < inputs ? call.inputs[index] : call.outputs[index - inputs];
    placement.address = reinterpret_cast<std::uintptr_t>(view.data);
    if (placement.address == 0) refuse("{} is null", tensor_name(*graph_, index));
    if (const int bytes = size_of(view.dtype); (placement.address & (bytes - 1)) != 0) {
      refuse("{} is not aligned to its {}-byte elements", tensor_name(*graph_, index), bytes);
    }
  }

  std::ranges::sort(placements_, {}, &Placement::address);
  for (auto first = placements_.begin(); first != placements_.end(); ++first) {
    const std::uintptr_t end = first->address + tensors_[first->tensor].bytes;
    for (auto second = first + 1; second != placements_.end() && second->address < end; ++second) {
      check_apart(*first, *second);
    }
  }
}

void AddressCheck::check_apart(const Placement& first, const Placement& second) const {
  const Tensor& a = tensors_[first.tensor];
  const Tensor& b = tensors_[second.tensor];
  if (!a.written && !b.written) return;
  if (!may_overlap(a.footprint, b.footprint, second.address - first.address)) return;
  const bool blame_first = a.written && (!b.written || first.tensor > second.tensor);
  refuse("{} is written, and must not overlap {}",
         tensor_name(*graph_, blame_first ? first.tensor : second.tensor),
         tensor_name(*graph_, blame_first ? second.tensor : first.tensor));
}

}  // namespace ks
