#pragma once

// Follows needs from where a graph uses values back to the elements of its inputs, so that the
// bytes of a block that hold a scale get other data than those that hold codes.

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "codegen/reference/need.h"
#include "codegen/reference/nodes.h"

namespace ks::reference {

// The graph and the dims must outlive it.
class Needs {
 public:
  // Needs reach only the nodes of `inputs`, and stop there.
  Needs(const Graph& graph, const DimValues& dims, const std::vector<NodeId>& inputs);

  void add(NodeId node, const Need& need);
  void add_at(NodeId node, std::int64_t element, const Need& need);
  void pass_back();

  // Calls `visit` for each element of an input that has a need.
  void for_each(NodeId input, const std::function<void(std::int64_t, const Need&)>& visit) const;

 private:
  // A large tensor has few different needs, so its elements hold their numbers. Zero is no need.
  using Id = std::uint16_t;
  struct Field {
    Id everywhere = 0;
    std::vector<Id> each;  // If not empty, this holds instead.

    Id operator[](std::int64_t element) const { return each.empty() ? everywhere : each[element]; }
  };

  Id id_of(const Need& need);
  Id both(Id first, Id second);
  Id overall(const Field& field);
  std::vector<Id>& elements_of(NodeId node);
  void add(NodeId node, const Field& field);
  void add_changed(NodeId node, Field field, const std::function<Need(const Need&)>& change);

  void through_map(const Node& node, const Field& field, int position);
  void through_view(const Node& node, const Field& field);
  void through_concat(const Node& node, const Field& field);
  void through_scatter(const Node& node, const Field& field);
  void through_reduction(const Node& node, const Field& field);

  bool has_constant_places(const Node& node) const;
  void for_each_place(const Node& node, const Sizes& domain,
                      const std::function<void(std::int64_t, std::int64_t)>& visit) const;
  Sizes shape_of(NodeId node) const { return evaluate(graph_[node].shape, dims_); }

  const Graph& graph_;
  const DimValues& dims_;
  // By node.
  std::vector<bool> is_input_;
  std::vector<bool> is_reached_;  // Whether it depends on any of the inputs.
  std::vector<bool> is_constant_;
  std::vector<Possible> possible_;
  std::vector<Field> fields_;

  std::vector<Need> needs_ = {Need()};  // By id.
  std::map<Need, Id> ids_ = {{Need(), 0}};
  std::map<std::pair<Id, Id>, Id> joined_;
};

}  // namespace ks::reference
