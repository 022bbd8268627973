#pragma once

#include <cstdint>
#include <map>

#include "codegen/skeletons/products/shape.h"

namespace ks {

// The group of a value that does not change along the depth.
inline constexpr std::int64_t kWholeDepth = std::int64_t{1} << 40;

// How far along a product's depth each value stays the same. Its arguments must outlive it.
class DepthReach {
 public:
  struct Reach {
    std::int64_t group = kWholeDepth;  // The aligned runs of depth over which it is constant.
    bool moves = false;                // Along any axis.
    bool loads = false;                // From an address that moves.
  };

  DepthReach(const ValueDag& values, const ProductShape& shape) : values_(values), shape_(shape) {}

  Reach operator()(ValueId id);

 private:
  std::int64_t group_of(const Value& value) const;

  const ValueDag& values_;
  const ProductShape& shape_;
  std::map<ValueId, Reach> reaches_;
};

}  // namespace ks
