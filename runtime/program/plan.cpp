#include "runtime/program/plan.h"

#include "runtime/program/sized_kernel.h"
#include "runtime/program/tuning_key.h"

namespace ks {

std::string KernelPlan::bucket(const DimValues& values) const {
  return bucket_of(evaluate(sizes, values));
}

Choice KernelPlan::choose(const DimValues& values) const {
  if (const auto own = winners.find(bucket(values));
      own != winners.end() && accepts(own->second->rendered, values)) {
    return {own->second.get(), ConfigSource::Winner};
  }
  for (const auto& variant : row_classes) {
    if (accepts(variant->rendered, values)) return {variant.get(), ConfigSource::Default};
  }
  if (accepts(base->rendered, values)) return {base.get(), base_source};
  return {general.get(), ConfigSource::General};
}

}  // namespace ks
