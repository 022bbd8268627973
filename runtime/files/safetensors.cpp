#include "runtime/files/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <istream>
#include <stdexcept>
#include <tuple>

#include "codegen/descriptor/json.h"
#include "codegen/descriptor/spelling.h"

namespace ks {
namespace {

using descriptor::Cursor;
using descriptor::quote;

constexpr descriptor::JsonLimits kHeaderLimits;
constexpr std::int64_t kLengthBytes = 8;

constexpr auto kStoredTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"BOOL", DType::Bool},
    {"U8", DType::UInt8},
    {"I8", DType::Int8},
    {"U16", DType::UInt16},
    {"I16", DType::Int16},
    {"U32", DType::UInt32},
    {"I32", DType::Int32},
    {"U64", DType::UInt64},
    {"I64", DType::Int64},
    {"F8_E4M3", DType::Float8E4M3},
    {"F8_E5M2", DType::Float8E5M2},
    {"F16", DType::Float16},
    {"BF16", DType::BFloat16},
    {"F32", DType::Float32},
    {"F64", DType::Float64},
    {"F8_E8M0", DType::Float8E8M0},
    {"F4", DType::Float4E2M1x2},
});
static_assert(kStoredTypes.size() == kDTypes.size());

struct StoredTensor {
  Cursor place;
  std::optional<DType> dtype;  // A file may also hold types that we lack.
  std::vector<std::int64_t> shape;
  std::int64_t begin = 0;  // In the data.
  std::int64_t end = 0;
};

std::string read_header_text(std::istream& stream, std::int64_t file_bytes) {
  std::string text(kLengthBytes, '\0');
  if (!stream.read(text.data(), kLengthBytes)) {
    throw std::invalid_argument(fmt::format("truncated: it has only {} bytes", file_bytes));
  }
  std::uint64_t length = 0;
  std::memcpy(&length, text.data(), kLengthBytes);
  if (length > static_cast<std::uint64_t>(file_bytes - kLengthBytes)) {
    throw std::invalid_argument(fmt::format(
        "truncated, or not a .safetensors file: it has {} bytes, and claims a header of {}",
        file_bytes, length));
  }
  if (length > kHeaderLimits.bytes) {
    throw std::invalid_argument(
        fmt::format("header: larger than the limit of {} MiB", kHeaderLimits.bytes >> 20));
  }
  text.resize(length);
  if (!stream.read(text.data(), std::ssize(text))) {
    throw std::invalid_argument("truncated: it ends inside its header");
  }
  return text;
}

std::vector<std::int64_t> read_naturals(const Cursor& list) {
  std::vector<std::int64_t> numbers;
  for (const Cursor& item : list.items()) {
    if (numbers.emplace_back(item.integer()) < 0) item.fail_type("0 or more");
  }
  return numbers;
}

StoredTensor read_entry(const Cursor& entry) {
  StoredTensor tensor{.place = entry, .shape = read_naturals(entry["shape"])};
  const std::string& type = entry["dtype"].string();
  for (const auto& [name, dtype] : kStoredTypes) {
    if (name == type) tensor.dtype = dtype;
  }
  const Cursor offsets = entry["data_offsets"];
  const std::vector<std::int64_t> ends = read_naturals(offsets);
  if (ends.size() != 2 || ends[0] > ends[1]) offsets.fail("expected [begin, end], in order");
  tensor.begin = ends[0];
  tensor.end = ends[1];
  if (tensor.dtype == DType::Float4E2M1x2) {
    // The file counts single floats. Rows that end inside a byte are of a type that we lack.
    if (tensor.shape.empty() || tensor.shape.back() % 2 != 0) {
      tensor.dtype.reset();
    } else {
      tensor.shape.back() /= 2;
    }
  }
  if (!tensor.dtype) return tensor;

  const std::int64_t needed = entry.blame([&] { return bytes_of(*tensor.dtype, tensor.shape); });
  if (const std::int64_t span = tensor.end - tensor.begin; span != needed) {
    offsets.fail(fmt::format("they span {} bytes, and its dtype and shape need {}", span, needed));
  }
  return tensor;
}

// The format demands that the tensors fill the data, with no gap or overlap.
void check_coverage(std::vector<StoredTensor>& tensors, std::int64_t data_bytes) {
  std::sort(tensors.begin(), tensors.end(), [](const StoredTensor& a, const StoredTensor& b) {
    return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
  });
  std::int64_t covered = 0;
  std::string_view previous;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.begin < covered) tensor.place.fail("its bytes overlap those of " + quote(previous));
    if (tensor.begin > covered) {
      tensor.place.fail(
          fmt::format("the {} bytes before it belong to no tensor", tensor.begin - covered));
    }
    if (tensor.end > data_bytes) {
      tensor.place.fail(fmt::format("truncated: it ends at byte {} of the data, which has {}",
                                    tensor.end, data_bytes));
    }
    covered = tensor.end;
    previous = tensor.place.key();
  }
  if (covered < data_bytes) {
    throw std::invalid_argument(
        fmt::format("goes on for {} bytes after its last tensor", data_bytes - covered));
  }
}

std::vector<StoredTensor> read_entries(const Cursor& header, std::int64_t data_bytes) {
  std::vector<StoredTensor> tensors;
  for (const Cursor& entry : header.members()) {
    if (entry.key() != "__metadata__") {
      tensors.push_back(read_entry(entry));
    } else if (!entry.is_null()) {
      for (const Cursor& note : entry.members()) note.string();
    }
  }
  check_coverage(tensors, data_bytes);
  return tensors;
}

}  // namespace

TensorTable read_safetensors_header(std::istream& stream) {
  const std::int64_t file_bytes = size_of_file(stream);
  const std::string text = read_header_text(stream, file_bytes);
  const std::int64_t data_start = kLengthBytes + std::ssize(text);
  const descriptor::Json header =
      descriptor::parse_strict_json(text, kHeaderLimits.values, "header");
  TensorTable table;
  for (StoredTensor& tensor : read_entries(Cursor(header, "header"), file_bytes - data_start)) {
    table[std::string(tensor.place.key())] = {.type = tensor.place["dtype"].string(),
                                              .dtype = tensor.dtype,
                                              .shape = std::move(tensor.shape),
                                              .offset = data_start + tensor.begin,
                                              .bytes = tensor.end - tensor.begin};
  }
  return table;
}

}  // namespace ks
