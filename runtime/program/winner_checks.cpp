#include "runtime/program/winner_checks.h"

#include "codegen/render/render.h"

namespace ks {

bool is_obsolete(const Winner& winner, const Graph& graph, const Step& step, const Target& target) {
  // A user's kernel has a new key whenever its space changes.
  if (winner.pinned || step.role == Step::Role::User) return false;
  const std::vector<int> dims = dims_of(*step.kernel);
  if (winner.sizes.size() != dims.size()) return true;
  DimValues sizes = graph.opt_dims();
  for (std::size_t k = 0; k < dims.size(); ++k) {
    const Dim& dim = graph.dims[dims[k]];
    if (winner.sizes[k] < dim.min || winner.sizes[k] > dim.max) return false;  // We cannot tell.
    sizes[dims[k]] = winner.sizes[k];
  }
  return !objection_to({*step.kernel, target, sizes}, winner.config).empty();
}

}  // namespace ks
