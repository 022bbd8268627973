#pragma once

#include <cstdint>
#include <map>

#include "codegen/schedules/products/shape.h"

namespace ks {

// The group of a value that does not change along K.
inline constexpr std::int64_t kWholeK = std::int64_t{1} << 40;

// How far along a product's K each value stays the same. Its arguments must outlive it.
class KInvariance {
 public:
  struct Reach {
    std::int64_t group = kWholeK;  // The aligned runs of K over which it is constant.
    bool moves = false;            // Along any axis.
    bool loads = false;            // From an address that moves.
  };

  KInvariance(const ValueDag& values, const ProductShape& shape) : values_(values), shape_(shape) {}

  Reach operator()(ValueId id);

 private:
  std::int64_t group_of(const Value& value) const;

  const ValueDag& values_;
  const ProductShape& shape_;
  std::map<ValueId, Reach> reaches_;
};

}  // namespace ks
