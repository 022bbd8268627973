#pragma once

#include <string>
#include <vector>

#include "cli/verbs/verbs.h"

namespace ks::cli {

struct BundleArguments {
  std::string file;
  std::vector<std::string> architectures;  // Each is "ARCH" or "ARCH=MODEL".
  std::vector<std::string> kernels;
  std::string output;
};
bool export_bundle(const CommonOptions& common, const BundleArguments& arguments);

}  // namespace ks::cli
