#include "runtime/user/snapshot.h"

#include <fmt/core.h>

#include <filesystem>
#include <stdexcept>

#include "codegen/descriptor/json.h"
#include "codegen/descriptor/spelling.h"
#include "codegen/user/kernel_file.h"
#include "runtime/support/system.h"
#include "runtime/user/includes.h"

namespace ks {
namespace {

constexpr std::int64_t kMostSnapshotBytes = 64 << 20;
constexpr std::size_t kMostSnapshotFiles = 4096;

// Editors differ in these, and compilers in what they make of them.
std::string plain_source(std::string text, const std::string& name) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.find('\0') != text.npos)
    throw std::invalid_argument(descriptor::quote(name) + " is not text in UTF-8");
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  std::erase(text, '\r');
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

class SnapshotReader {
 public:
  explicit SnapshotReader(const std::string& path) : snapshot_{.path = path} {}

  KernelSnapshot take() && {
    if (names_source(snapshot_.path))
      throw std::invalid_argument("this is source, and a kernel file that names it is needed");
    snapshot_.text = read(snapshot_.path);
    const KernelFile file = parse_kernel_file(snapshot_.text);
    for (const std::string& folder : file.include_folders) {
      std::error_code ignored;
      if (std::filesystem::is_directory(on_disk(folder), ignored)) continue;
      throw std::invalid_argument("include: there is no folder " + on_disk(folder));
    }
    add_source(named("source", file.source), file.include_folders);
    for (const auto& [key, files] :
         {std::pair{"inputs", &file.inputs}, {"answers", &file.answers}}) {
      for (const auto& [tensor, path] : *files) {
        const std::string name = named(descriptor::member_path(key, tensor), path);
        snapshot_.files[name] = read(on_disk(name));
      }
    }
    return std::move(snapshot_);
  }

 private:
  std::string on_disk(const std::string& name) const {
    return std::filesystem::path(snapshot_.path).parent_path() / name;
  }

  std::string named(const std::string& place, const std::string& path) const {
    if (is_file(on_disk(normal_path(path)))) return normal_path(path);
    throw std::invalid_argument(fmt::format("{}: there is no file {}", place, on_disk(path)));
  }

  std::string read(const std::string& path) try {
    // Opening a pipe could wait for ever.
    if (!is_file(path)) throw std::invalid_argument("there is no such regular file");
    const File file = File::open(path);
    bytes_ += file.size();
    if (bytes_ > kMostSnapshotBytes || snapshot_.files.size() >= kMostSnapshotFiles) {
      throw std::invalid_argument(
          fmt::format("with {}, its files pass the limit of {} MiB in {} files", path,
                      kMostSnapshotBytes >> 20, kMostSnapshotFiles));
    }
    return file.read(0, file.size());
  } catch (const std::runtime_error& error) {
    throw std::invalid_argument(error.what());
  }

  void add_source(const std::string& source, std::span<const std::string> folders) {
    for (std::vector pending = {source}; !pending.empty();) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      if (snapshot_.files.contains(name)) continue;
      std::string text = plain_source(read(on_disk(name)), name);
      for (const Include& include : includes_in(text)) {
        for (const std::string& path : include.paths(name, folders)) {
          if (!is_file(on_disk(path))) continue;
          pending.push_back(path);
          break;
        }
      }
      snapshot_.files[name] = std::move(text);
    }
  }

  KernelSnapshot snapshot_;
  std::int64_t bytes_ = 0;
};

}  // namespace

std::vector<KernelSnapshot> take_snapshots(std::span<const std::string> paths) {
  std::vector<KernelSnapshot> snapshots;
  for (const std::string& path : paths) {
    try {
      snapshots.push_back(SnapshotReader(path).take());
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(fmt::format("{}: {}", path, error.what()));
    }
  }
  return snapshots;
}

}  // namespace ks
