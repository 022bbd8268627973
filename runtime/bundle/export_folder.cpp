#include "runtime/bundle/export_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <istream>
#include <stdexcept>
#include <unordered_set>

#include "codegen/descriptor/spelling.h"
#include "runtime/files/safetensors.h"
#include "runtime/program/constant_source.h"
#include "runtime/support/mapped_file.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

// The header must be that of the file that is mapped, even if an export replaces it meanwhile.
class MappedStream final : public std::streambuf {
 public:
  explicit MappedStream(const MappedFile& file) {
    char* const first = const_cast<char*>(reinterpret_cast<const char*>(file.bytes().data()));
    setg(first, first, first + file.bytes().size());
  }

 private:
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode /*mode*/) override {
    char* const origin = from == std::ios::beg ? eback() : from == std::ios::end ? egptr() : gptr();
    setg(eback(), origin + offset, egptr());
    return gptr() - eback();
  }
  pos_type seekpos(pos_type position, std::ios::openmode mode) override {
    return seekoff(position, std::ios::beg, mode);
  }
};

}  // namespace

BundleFiles files_at(const std::string& path) {
  std::filesystem::path bundle = path;
  if (std::error_code ignored; std::filesystem::is_directory(bundle, ignored)) {
    bundle /= kExportedBundle;
    if (!is_file(bundle)) {
      throw std::invalid_argument(fmt::format(
          "{}: this folder has no {}, which `kernsmith.export` writes", path, kExportedBundle));
    }
  }
  if (bundle.filename() != kExportedBundle) return {bundle};
  return {bundle, bundle.parent_path() / kExportedWeights};
}

void map_weights(const std::string& path, const Graph& graph, ConstantValues& values) try {
  std::unordered_set<std::string> given;
  for (const ConstantValue& value : values) given.insert(value.name);
  const auto is_given = [&](const Input& input) { return given.contains(input.name); };
  if (std::ranges::all_of(constants_of(graph), is_given)) return;

  if (!is_file(path)) throw std::invalid_argument("there is no such regular file");
  const auto file = std::make_shared<const MappedFile>(path);
  MappedStream buffer(*file);
  std::istream stream(&buffer);
  const TensorTable tensors = read_safetensors_header(stream);
  for (const Input& input : constants_of(graph)) {
    if (is_given(input)) continue;
    const TensorRecord& record = find_tensor(tensors, input.name);
    if (!record.dtype) {
      throw std::invalid_argument(fmt::format("tensor '{}' holds {}, which Kernsmith lacks",
                                              input.name, descriptor::quote(record.type)));
    }
    values.push_back({.name = input.name,
                      .data = file->bytes().data() + record.offset,
                      .dtype = *record.dtype,
                      .shape = record.shape,
                      .place = ConstantValue::Place::ReadOnlyMapping,
                      .owner = file});
    check_constant(graph, input, values.back());
  }
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(fmt::format("{}: {}", path, error.what()));
}

Program load_program(const std::string& path, std::shared_ptr<Device> device,
                     ConstantValues given) {
  const BundleFiles files = files_at(path);
  const Bundle bundle = read_bundle(files.bundle);
  if (files.weights) map_weights(*files.weights, bundle.graph, given);
  return load_bundle(bundle, std::move(device), std::move(given));
}

}  // namespace ks
