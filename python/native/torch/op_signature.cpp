#include "python/native/torch/op_signature.h"

#include <fmt/core.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

#include "codegen/descriptor/descriptor.h"
#include "codegen/descriptor/json.h"
#include "python/native/kernels.h"
#include "runtime/user/fit.h"

namespace nb = nanobind;

namespace ks::python {
namespace {

// Python's ints, or PyTorch's symbolic ones, which arithmetic adds no guard to.
using SymbolicSizes = std::vector<nb::object>;

nb::object symbolic_value(const Expr& size, const SymbolicSizes& dims) {
  const auto of_atom = [&](const Atom& atom) -> nb::object {
    if (atom.kind == AtomKind::Dim) return dims[atom.id];
    const char* const name = atom.kind == AtomKind::FloorDiv ? "floordiv"
                             : atom.kind == AtomKind::Mod    ? "mod"
                             : atom.kind == AtomKind::Min    ? "sym_min"
                                                             : "sym_max";
    const bool divides = atom.kind == AtomKind::FloorDiv || atom.kind == AtomKind::Mod;
    return nb::module_::import_(divides ? "operator" : "torch")
        .attr(name)(symbolic_value(atom.left, dims), symbolic_value(atom.right, dims));
  };
  nb::object total = nb::int_(size.constant());
  for (const Term& term : size.terms()) {
    nb::object product = nb::int_(term.coefficient);
    for (const AtomPtr& factor : term.factors) product = product * of_atom(*factor);
    total = total + product;
  }
  return total;
}

class OpSignature {
 public:
  OpSignature(const nb::bytes& descriptor, const nb::bytes& kernels) {
    const std::string text(descriptor.c_str(), descriptor.size());
    graph_ = parse_descriptor(text);
    for (const KernelSnapshot& snapshot : snapshots_in(kernels))
      has_test_data_ |= fit_kernel(snapshot, text, graph_).data_dims.has_value();
    const descriptor::Json json = descriptor::parse_json(text);
    json_ = descriptor::Cursor(json).text();
    for (const Input& input : graph_.inputs) {
      if (!input.constant && input.values.empty()) continue;
      throw std::invalid_argument(fmt::format(
          "a custom op cannot have a constant or a shape tensor, such as '{}'", input.name));
    }

    for (const Dim& dim : graph_.dims) is_known_.push_back(dim.min == dim.max);
    for (int id = 0; id < std::ssize(graph_.dims); ++id) {
      while (solve_one()) continue;
      if (is_known_[id]) continue;
      is_known_[id] = true;
      free_.push_back(id);
    }
  }

  const std::string& json() const { return json_; }

  nb::list inputs() const {
    nb::list list;
    for (const Input& input : graph_.inputs)
      list.append(nb::make_tuple(input.name, input.updated != kNoNode));
    return list;
  }

  bool has_test_data() const { return has_test_data_; }
  std::size_t output_count() const { return graph_.outputs.size(); }

  std::vector<std::string> free_dims() const {
    std::vector<std::string> names;
    for (const int id : free_) names.push_back(graph_.dims[id].name);
    return names;
  }

  bool is_callable() const {
    const auto is_updated = [](const Input& input) { return input.updated != kNoNode; };
    const auto is_declared = [&](const Output& output) { return graph_.is_declared(output.node); };
    return graph_.callees.empty() && std::ranges::none_of(graph_.inputs, is_updated) &&
           std::ranges::none_of(graph_.outputs, is_declared);
  }

  nb::dict dims(const nb::sequence& shapes, const nb::sequence& free) const {
    const SymbolicSizes values = solve(shapes, free);
    nb::dict named;
    for (std::size_t id = 0; id < values.size(); ++id)
      named[graph_.dims[id].name.c_str()] = values[id];
    return named;
  }

  nb::list outputs(const nb::sequence& shapes, const nb::sequence& free) const {
    const SymbolicSizes values = solve(shapes, free);
    const auto list_of = [&](const std::vector<Expr>& sizes) {
      nb::list list;
      for (const Expr& size : sizes) list.append(symbolic_value(size, values));
      return list;
    };
    nb::list layouts;
    for (const auto& [name, node, strides] : graph_.outputs) {
      layouts.append(nb::make_tuple(list_of(graph_[node].shape), list_of(strides),
                                    std::string(name_of(graph_[node].dtype))));
    }
    return layouts;
  }

 private:
  // An input's size along an axis is `factor * dim + rest`, where only the dim is not known yet.
  struct Equation {
    int dim;
    std::size_t input, axis;
    Expr factor, rest;
  };

  bool solve_one() {
    for (std::size_t input = 0; input < graph_.inputs.size(); ++input) {
      const Shape& shape = graph_[graph_.inputs[input].node].shape;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        std::vector<Atom> unknown;
        shape[axis].for_each_variable([&](const Atom& dim) {
          if (!is_known_[dim.id] && (unknown.empty() || unknown[0].id != dim.id))
            unknown.push_back(dim);
        });
        if (unknown.size() != 1) continue;
        const int id = unknown[0].id;
        const auto at = [&](std::int64_t value) {
          return shape[axis].substitute([&](const Atom& dim) {
            return dim.id == id ? std::optional<Expr>(value) : std::nullopt;
          });
        };
        const Expr rest = at(0), factor = at(1) - rest;
        if (factor.range().min < 1 ||
            factor * Expr::dim(id, unknown[0].range) + rest != shape[axis])
          continue;
        equations_.push_back({id, input, axis, factor, rest});
        return is_known_[id] = true;
      }
    }
    return false;
  }

  SymbolicSizes solve(const nb::sequence& shapes, const nb::sequence& free) const {
    for (std::size_t k = 0; k < graph_.inputs.size(); ++k) {
      const std::size_t rank = graph_[graph_.inputs[k].node].shape.size();
      const std::size_t given = nb::len(nb::object(shapes[k]));
      if (given == rank) continue;
      throw std::invalid_argument(fmt::format("input '{}' has {} axes, but must have {}",
                                              graph_.inputs[k].name, given, rank));
    }
    SymbolicSizes values;
    for (const Dim& dim : graph_.dims) values.push_back(nb::int_(dim.min));
    for (std::size_t k = 0; k < free_.size(); ++k) values[free_[k]] = free[k];
    for (const auto& [dim, input, axis, factor, rest] : equations_) {
      const nb::object size = shapes[input][axis];
      values[dim] = (size - symbolic_value(rest, values)).floor_div(symbolic_value(factor, values));
    }
    return values;
  }

  Graph graph_;
  std::string json_;
  bool has_test_data_ = false;
  std::vector<bool> is_known_;  // By dim.
  std::vector<int> free_;       // The dims that a call must give.
  std::vector<Equation> equations_;
};

}  // namespace

void bind_op_signature(nb::module_& torch) {
  nb::class_<OpSignature>(torch, "OpSignature")
      .def(nb::init<const nb::bytes&, const nb::bytes&>())
      .def_prop_ro("json", &OpSignature::json)
      .def_prop_ro("inputs", &OpSignature::inputs)
      .def_prop_ro("has_test_data", &OpSignature::has_test_data)
      .def_prop_ro("output_count", &OpSignature::output_count)
      .def_prop_ro("free_dims", &OpSignature::free_dims)
      .def_prop_ro("is_callable", &OpSignature::is_callable)
      .def("dims", &OpSignature::dims)
      .def("outputs", &OpSignature::outputs);
}

}  // namespace ks::python
