#include <fmt/core.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <fstream>

#include "python/native/bind.h"
#include "python/native/gil.h"
#include "runtime/bundle/export_folder.h"
#include "runtime/bundle/make_bundle.h"
#include "runtime/files/gguf.h"
#include "runtime/files/safetensors.h"
#include "runtime/support/system.h"

namespace ks::python {
namespace {

namespace nb = nanobind;

nb::bytes bundle_bytes(const nb::bytes& descriptor, const std::vector<std::string>& architectures,
                       const std::vector<std::string>& state) {
  const std::string text(descriptor.c_str(), descriptor.size());
  const std::string bytes = [&] {
    const ReleasedGil released;
    const std::shared_ptr<Store> store = Store::open("");
    Bundle bundle = make_bundle(text, destinations_named(architectures, "", *store), store);
    keep_as_state(bundle, state);
    return write_bundle(bundle);
  }();
  return nb::bytes(bytes.data(), bytes.size());
}

// A file's text need not be UTF-8.
struct GgufToPython {
  nb::object operator()(const std::string& text) const {
    return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  }
  nb::object operator()(const GgufValue::Array& items) const {
    nb::list list;
    for (const GgufValue& item : items) list.append(std::visit(*this, item.value));
    return list;
  }
  nb::object operator()(GgufValue::LongArray array) const {
    return nb::module_::import_("builtins").attr("range")(array.size);
  }
  nb::object operator()(auto number) const { return nb::cast(number); }
};

auto read_header(const std::string& path, auto read) try {
  if (!is_file(path)) throw std::invalid_argument("there is no such regular file");
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw_errno("cannot open " + path);
  return read(stream);
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(fmt::format("{}: {}", path, error.what()));
}

nb::tuple gguf_header(const std::string& path) {
  const GgufHeader header = read_header(path, read_gguf_header);

  const GgufToPython to_python;
  nb::dict metadata;
  for (const auto& [key, entry] : header.metadata) {
    metadata[to_python(key)] = std::visit(to_python, entry.value);
  }
  nb::list tensors;
  for (const auto& [name, record] : header.tensors) {
    std::vector<std::int64_t> shape = record.shape;
    if (record.block_elements > 1) {
      shape.pop_back();
      shape.back() *= record.block_elements;
    }
    tensors.append(nb::make_tuple(to_python(name), record.type, nb::tuple(nb::cast(shape)),
                                  record.offset, record.bytes));
  }
  return nb::make_tuple(metadata, tensors);
}

nb::list safetensors_header(const std::string& path) {
  nb::list tensors;
  for (const auto& [name, record] : read_header(path, read_safetensors_header)) {
    const std::string type(record.dtype ? name_of(*record.dtype) : record.type);
    tensors.append(nb::make_tuple(name, type, nb::tuple(nb::cast(record.shape)), record.offset));
  }
  return tensors;
}

}  // namespace

void bind_files(nb::module_& module) {
  module.attr("EXPORTED_BUNDLE") = kExportedBundle;
  module.attr("EXPORTED_WEIGHTS") = kExportedWeights;
  module.def("make_bundle", bundle_bytes);
  module.def("gguf_header", gguf_header);
  module.def("safetensors_header", safetensors_header);
}

}  // namespace ks::python
