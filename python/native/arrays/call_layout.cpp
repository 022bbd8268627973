#include "python/native/arrays/call_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "runtime/program/call_checks.h"
#include "runtime/program/constants.h"
#include "runtime/program/dim_solver.h"

namespace ks::python {
namespace {

using Sizes = std::span<const std::int64_t>;

void equate_shape(DimSolver& solver, const Port& port, const TensorView& view) {
  const Node& node = *port.node;
  if (view.dtype != node.dtype) {
    throw std::invalid_argument(fmt::format("{} is {}, but must be {}", port.label,
                                            name_of(view.dtype), name_of(node.dtype)));
  }
  if (view.shape.size() != node.shape.size()) {
    throw std::invalid_argument(fmt::format("{} has {} axes, but must have {}", port.label,
                                            view.shape.size(), node.shape.size()));
  }
  for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
    solver.equate(node.shape[axis], view.shape[axis],
                  [&] { return fmt::format("axis {} of {}", axis, port.label); });
  }
}

void equate_values(DimSolver& solver, const Port& port, const TensorView& view) {
  solver.solve_or_opt();  // Refuses a wrong shape before it is read.
  const int bytes = size_of(view.dtype);
  for (std::int64_t k = 0; k < std::ssize(*port.values); ++k) {
    std::int64_t offset = 0;
    for (std::int64_t axis = std::ssize(view.shape), rest = k; axis-- > 0;) {
      offset += rest % view.shape[axis] * view.strides[axis];
      rest /= view.shape[axis];
    }
    std::uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(view.data) + offset * bytes, bytes);
    solver.equate((*port.values)[k], Scalar::from_bits(view.dtype, bits).integer(),
                  fmt::format("element {} of {}", k, port.label));
  }
}

void equate_strides(DimSolver& solver, const Port& port, Sizes shape, Sizes strides) {
  const bool is_empty = std::ranges::count(shape, 0) > 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_empty || shape[axis] == 1) {
      solver.leave_free((*port.strides)[axis]);
    } else {
      solver.equate((*port.strides)[axis], strides[axis],
                    [&] { return fmt::format("the stride of axis {} of {}", axis, port.label); });
    }
  }
}

// Keeps the equations that `add` makes, if they can hold.
template <typename Add>
bool try_adding(DimSolver& solver, const Add& add) {
  DimSolver trial = solver;
  add(trial);
  try {
    trial.solve_or_opt();
  } catch (const std::invalid_argument&) {
    return false;
  }
  solver = std::move(trial);
  return true;
}

// Takes as many of the tensors as they are as the descriptor allows, and says which.
std::vector<bool> fit_strides(DimSolver& solver, std::span<const Port> ports,
                              std::span<const TensorView> tensors) {
  std::vector<bool> fits(ports.size(), true);
  const auto add_all = [&](DimSolver& trial) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      equate_strides(trial, ports[i], tensors[i].shape, tensors[i].strides);
    }
  };
  if (try_adding(solver, add_all)) return fits;

  const auto try_strides = [&](std::size_t i, Sizes strides) {
    return try_adding(solver, [&](DimSolver& trial) {
      equate_strides(trial, ports[i], tensors[i].shape, strides);
    });
  };
  for (std::size_t i = 0; i < tensors.size(); ++i) fits[i] = try_strides(i, tensors[i].strides);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (fits[i] || try_strides(i, row_major_strides(tensors[i].shape))) continue;
    for (const Expr& stride : *ports[i].strides) solver.leave_free(stride);
  }
  return fits;
}

}  // namespace

std::vector<Port> ports_of(const Graph& graph) {
  std::vector<Port> ports;
  for (const Input& input : arguments_of(graph)) {
    ports.push_back({.label = fmt::format("input '{}'", input.name),
                     .node = &graph[input.node],
                     .strides = &input.strides,
                     .values = input.values.empty() ? nullptr : &input.values,
                     .is_written = input.updated != kNoNode});
  }
  for (const Output& output : graph.outputs) {
    ports.push_back({.label = fmt::format("output '{}'", output.name),
                     .node = &graph[output.node],
                     .strides = &output.strides,
                     .is_output = true,
                     .is_written = true});
  }
  return ports;
}

CallLayout lay_out(const Graph& graph, std::span<const Port> ports,
                   std::span<const TensorView> tensors, std::span<const NamedDim> dims) {
  DimSolver solver(graph.dims);
  for (const NamedDim& dim : dims) solver.set(dim.name, dim.value);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    equate_shape(solver, ports[i], tensors[i]);
    if (ports[i].values) equate_values(solver, ports[i], tensors[i]);
  }
  CallLayout layout{.fits = fit_strides(solver, ports, tensors)};
  const DimValues values = solver.solve();
  check_requirements(graph, values);

  for (std::size_t id = 0; id < values.size(); ++id) {
    layout.dims.push_back({graph.dims[id].name, values[id]});
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Node& node = *ports[i].node;
    layout.footprints.push_back(
        {size_of(node.dtype), evaluate(node.shape, values), evaluate(*ports[i].strides, values)});
    if (!layout.fits[i] && may_overlap_itself(layout.footprints[i])) {
      throw std::invalid_argument(fmt::format(
          "{} must have the descriptor's strides: they overlap, so a copy would lose elements",
          ports[i].label));
    }
  }
  return layout;
}

}  // namespace ks::python
