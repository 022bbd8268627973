#include "cli/io/shard_index.h"

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <vector>

#include "codegen/descriptor/json.h"
#include "codegen/descriptor/spelling.h"

namespace ks::cli {

std::string shard_of(std::string_view index, std::string_view tensor) {
  const descriptor::Json json =
      descriptor::without_root_name([&] { return descriptor::parse_json(index); });
  const auto map = descriptor::Cursor(json, "index").find("weight_map");
  if (!map) throw std::invalid_argument("JSON, but not a checkpoint's index: it has no weight_map");

  std::vector<std::string_view> names;
  for (const descriptor::Cursor& entry : map->members()) {
    if (names.emplace_back(entry.key()) != tensor) continue;
    // An index is downloaded, and must not choose among the user's other files.
    const std::filesystem::path shard = entry.string();
    const auto is_control = [](unsigned char c) { return c < ' '; };
    if (shard.empty() || shard.is_absolute() || std::ranges::count(shard, "..") > 0 ||
        std::ranges::any_of(entry.string(), is_control)) {
      entry.fail_type("the name of a file in the index's folder");
    }
    return entry.string();
  }
  throw std::invalid_argument(descriptor::unknown_name("tensor", tensor, names));
}

}  // namespace ks::cli
