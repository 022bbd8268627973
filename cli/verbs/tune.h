#pragma once

#include "cli/verbs/verbs.h"

namespace ks::cli {

struct TuneArguments {
  std::vector<std::string> files;
  Assignments dims;
  std::vector<std::string> kernels;
  std::string budget;  // Empty for the default.
  std::string server;
  bool pending = false;
  bool retry = false;
};
bool tune(const CommonOptions& common, const TuneArguments& arguments);

}  // namespace ks::cli
