#pragma once

// The index of a sharded checkpoint, such as model.safetensors.index.json.

#include <string>
#include <string_view>

namespace ks::cli {

// The file that holds a tensor, as a path within the index's folder. Throws std::invalid_argument.
std::string shard_of(std::string_view index, std::string_view tensor);

}  // namespace ks::cli
