#pragma once

#include <string>

#include "codegen/render/render.h"

namespace ks {

struct SkeletonRules;

// objection_to(), for thousands of configs of one problem, which must outlive it.
class Legality {
 public:
  explicit Legality(const Problem& problem);

  const SearchSpace& space() const { return space_; }
  std::string objection_to(const Config& config) const;

 private:
  const Problem& problem_;
  const SkeletonRules& rules_;
  SearchSpace space_;
};

}  // namespace ks
