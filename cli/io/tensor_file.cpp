#include "cli/io/tensor_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <stdexcept>

#include "cli/io/checkpoints.h"
#include "cli/io/files.h"
#include "cli/io/npz.h"
#include "cli/io/shard_index.h"
#include "codegen/descriptor/json.h"
#include "runtime/files/npy.h"

namespace ks::cli {
namespace {

using namespace std::string_view_literals;

enum class FileKind : std::uint8_t { Npy, Npz, Safetensors, Gguf, ShardIndex };

constexpr auto kSuffixes = std::to_array<std::pair<std::string_view, FileKind>>({
    {".npy", FileKind::Npy},
    {".npz", FileKind::Npz},
    {".safetensors", FileKind::Safetensors},
    {".gguf", FileKind::Gguf},
    {".json", FileKind::ShardIndex},
});

std::optional<FileKind> kind_by_content(std::string_view start) {
  if (start.starts_with("\x93NUMPY")) return FileKind::Npy;
  if (start.starts_with("GGUF")) return FileKind::Gguf;
  // A header's length in 64 bits, whose low bytes may spell anything.
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) return FileKind::Safetensors;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return FileKind::Npz;
  if (start.starts_with("version https://git-lfs")) {
    throw std::invalid_argument("a Git LFS pointer: fetch the file itself with `git lfs pull`");
  }
  // Past white space and byte-order marks, in UTF-8 or UTF-16.
  const std::size_t first = start.find_first_not_of(" \t\r\n\0\xef\xbb\xbf\xfe\xff"sv);
  if (first != std::string_view::npos && start[first] == '{') return FileKind::ShardIndex;
  return std::nullopt;
}

FileKind kind_of(std::istream& stream, const std::string& path) {
  if (stream.eof()) throw std::invalid_argument("it is empty");
  if (stream.tellg() < 0) {
    if (stream.peek() == 0x93) return FileKind::Npy;
    throw std::invalid_argument("not a .npy file, and no other can be read from a pipe");
  }
  std::string start(256, '\0');
  start.resize(stream.read(start.data(), std::ssize(start)).gcount());
  stream.clear();
  stream.seekg(0);
  if (const auto kind = kind_by_content(start)) return *kind;
  // The reader of what it was meant to be can best say what is wrong.
  for (const auto& [suffix, kind] : kSuffixes) {
    if (path.ends_with(suffix)) return kind;
  }
  throw std::invalid_argument(
      "not a .npy, .npz, .safetensors or GGUF file, nor an index of shards");
}

// Files and tensors may both have colons in their names. The longest path that exists is the file.
std::size_t length_of_path(const std::string& source) {
  for (std::size_t end = source.size(); end != 0 && end != std::string::npos;
       end = source.rfind(':', end - 1)) {
    std::error_code ignored;
    if (std::filesystem::exists(source.substr(0, end), ignored)) return end;
  }
  return source.size();
}

FoundTensor read_kind(std::istream& stream, FileKind kind, const WantedTensor& wanted) {
  switch (kind) {
    case FileKind::Npy:
      return {read_npy(stream, wanted.dtype, wanted.most_bytes)};
    case FileKind::Npz:
      return {read_npz(stream, wanted)};
    case FileKind::Safetensors:
      return {read_safetensor(stream, wanted)};
    case FileKind::Gguf:
      return read_gguf(stream, wanted);
    case FileKind::ShardIndex:
      break;
  }
  throw std::invalid_argument("JSON, where tensors are needed");
}

FoundTensor read_through_index(const std::string& index, const WantedTensor& wanted) {
  const std::string shard = std::filesystem::path(index).parent_path() /
                            shard_of(read_file(index, descriptor::JsonLimits().bytes), wanted.name);
  try {
    std::ifstream stream = open_input(shard);
    return read_kind(stream, kind_of(stream, shard), wanted);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("its shard {}: {}", shard, error.what()));
  }
}

}  // namespace

FoundTensor read_tensor(const std::string& source, WantedTensor wanted) {
  const std::string path = source.substr(0, length_of_path(source));
  std::ifstream stream = open_input(path);
  const FileKind kind = kind_of(stream, path);
  if (path != source) {
    if (kind == FileKind::Npy) throw std::invalid_argument("a .npy file's tensor has no name");
    wanted.name = source.substr(path.size() + 1);
  }
  return kind == FileKind::ShardIndex ? read_through_index(path, wanted)
                                      : read_kind(stream, kind, wanted);
}

bool names_a_checkpoint(const std::string& source) {
  return std::ranges::any_of(kSuffixes, [&](const auto& entry) {
    return entry.second != FileKind::Npy &&
           (source + ':').find(std::string(entry.first) + ':') != std::string::npos;
  });
}

}  // namespace ks::cli
