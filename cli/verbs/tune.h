#pragma once

#include "cli/verbs/verbs.h"

namespace ks::cli {

struct TuneArguments {
  std::vector<std::string> files;
  Assignments dims;
  std::string budget = "20s";
};
bool tune(const CommonOptions& common, const TuneArguments& arguments);

}  // namespace ks::cli
