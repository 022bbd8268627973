#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "codegen/ir/graph_builder.h"
#include "codegen/ir/work_limit.h"

namespace ks::descriptor {

// A graph on its way from a descriptor, with the conditions on sizes that its ops need. A condition
// that can never hold throws std::invalid_argument, and one that may fail becomes a Requirement.
class Lowering {
 public:
  Lowering();
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;

  Graph& graph() { return graph_; }
  GraphBuilder& builder() { return builder_; }

  Expr add_dim(Dim dim);
  // Sizes at which to decide what depends on layout: near `opt`, but not 0 or 1 by accident.
  const DimValues& typical_dims() const { return typical_dims_; }

  // Begins an input or an output. Later requirements name this place.
  void set_place(std::string place);
  void begin_op(Origin origin);

  // `need` completes the message: "ops[3] (cat): the other sizes must match, so 4 must equal n".
  void require_equal(const Expr& a, const Expr& b, std::string_view need);
  void require_at_most(const Expr& a, const Expr& b, std::string_view need);
  void require_zero(const Expr& e, const std::string& message);
  // Sizes are not negative, and there are not too many.
  void require_valid(const Shape& shape);

  std::string text(const Expr& size) const { return size.to_string(dim_names_); }
  std::string text(const Shape& shape) const;

  // The graph, without the nodes that nothing needs.
  Graph finish();

 private:
  struct Hash {
    std::size_t operator()(const Expr& e) const { return e.hash(); }
  };

  WorkLimit work_;
  Graph graph_;
  GraphBuilder builder_{graph_};
  std::vector<std::string> dim_names_;
  DimValues typical_dims_;
  std::string place_;
  std::unordered_set<Expr, Hash> required_;
};

// Throws std::invalid_argument, to which the reader of the descriptor adds the place.
[[noreturn]] void reject(const std::string& cause);

void require_rank(std::size_t rank);

// `e`, unless it has grown too large to work with.
Expr within_limits(Expr e);

}  // namespace ks::descriptor
