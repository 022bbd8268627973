#pragma once

// What `kernsmith.export` writes: a bundle, and beside it the values of its constants.

#include <optional>
#include <string>

#include "runtime/bundle/bundle.h"

namespace ks {

inline constexpr const char* kExportedBundle = "program.ksb";
inline constexpr const char* kExportedWeights = "weights.safetensors";

struct BundleFiles {
  std::string bundle;
  std::optional<std::string> weights;
};

// `path` is a bundle, an export's folder, or the bundle in such a folder. Throws
// std::invalid_argument for any other folder.
BundleFiles files_at(const std::string& path);

// Adds those of the graph's constants that `values` lack, mapped from a .safetensors file. Throws
// std::invalid_argument, which names the file.
void map_weights(const std::string& path, const Graph& graph, ConstantValues& values);

// From any path that files_at() takes. `given` take the place of an export's own constants.
Program load_program(const std::string& path, std::shared_ptr<Device> device,
                     ConstantValues given = {});

}  // namespace ks
