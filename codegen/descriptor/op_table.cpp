#include "codegen/descriptor/op_table.h"

#include <algorithm>

#include "codegen/descriptor/ops/families.h"

namespace ks::descriptor {

OpTable::OpTable() {
  add_arithmetic(*this);
  add_logic(*this);
  add_math(*this);
  add_activations(*this);
  add_creation(*this);
  add_views(*this);
  add_slicing(*this);
  add_reductions(*this);
  add_norms(*this);
  add_products(*this);
  add_attention(*this);
  add_convolution(*this);
  add_pooling(*this);
  add_grid_sampling(*this);
  add_sorting(*this);
  add_counting(*this);
  add_indexing(*this);
  add_rearranging(*this);
  add_bit_fields(*this);
  add_calls(*this);
  add_remaining_primitives(*this);
}

const OpTable& OpTable::get() {
  static const OpTable table;
  return table;
}

void OpTable::add(std::string_view signature, Lower lower) { add({std::string(signature), lower}); }

void OpTable::add_view(std::string_view signature, Lower lower) {
  add({std::string(signature), lower, true});
}

void OpTable::add(OpDefinition definition) {
  const OpDefinition& stored = definitions_.emplace_back(std::move(definition));
  for (const std::string_view name : Signature::names_in(stored.signature)) {
    if (!by_name_.emplace(name, &stored).second) {
      throw std::logic_error("two ops are named " + std::string(name));
    }
  }
}

const OpDefinition* OpTable::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::vector<std::string_view> OpTable::names() const {
  std::vector<std::string_view> result;
  result.reserve(by_name_.size());
  for (const auto& entry : by_name_) result.push_back(entry.first);
  std::sort(result.begin(), result.end());
  return result;
}

}  // namespace ks::descriptor
