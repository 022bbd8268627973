#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codegen/render/render.h"

namespace ks {

class ScheduledProblem;
struct ScheduleRules;

// objection_to(), for thousands of configs of one problem, which must outlive it.
class Legality {
 public:
  explicit Legality(const Problem& problem);

  const std::vector<SearchSpace>& spaces() const { return spaces_; }
  std::string objection_to(const Config& config) const;

 private:
  std::shared_ptr<const ScheduledProblem> scheduled_;
  const Problem& problem_;
  std::vector<const ScheduleRules*> schedules_;
  std::vector<SearchSpace> spaces_;
};

}  // namespace ks
