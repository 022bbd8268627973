#include <filesystem>

#include "cli/io/shard_index.h"
#include "targets.h"

void ks::fuzz::index_target(std::string_view bytes) {
  const auto shard = std::filesystem::path("/model") / cli::shard_of(bytes, "w");
  ensure(shard.lexically_normal().string().starts_with("/model/"), "it stays in the folder");
}
