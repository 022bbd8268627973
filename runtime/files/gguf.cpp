#include "runtime/files/gguf.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <istream>
#include <map>
#include <stdexcept>

#include "codegen/descriptor/spelling.h"

namespace ks {
namespace {

using descriptor::quote;

constexpr std::int64_t kMostHeaderBytes = 128 << 20;
constexpr std::int64_t kMostEntries = 1 << 20;
constexpr std::int64_t kLongestName = 65535;
constexpr std::uint32_t kMostAxes = 4;
constexpr int kDeepestArray = 8;
constexpr std::int64_t kLongestKeptArray = 1024;

struct GgmlType {
  std::uint32_t id;
  std::string_view name;
  int block_elements;
  int block_bytes;
  DType dtype = DType::UInt8;
};

// clang-format off
constexpr auto kGgmlTypes = std::to_array<GgmlType>({
    {0, "F32", 1, 4, DType::Float32}, {1, "F16", 1, 2, DType::Float16},
    {28, "F64", 1, 8, DType::Float64}, {30, "BF16", 1, 2, DType::BFloat16},
    {24, "I8", 1, 1, DType::Int8},    {25, "I16", 1, 2, DType::Int16},
    {26, "I32", 1, 4, DType::Int32},  {27, "I64", 1, 8, DType::Int64},
    {2, "Q4_0", 32, 18},      {3, "Q4_1", 32, 20},     {6, "Q5_0", 32, 22},
    {7, "Q5_1", 32, 24},      {8, "Q8_0", 32, 34},     {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},   {12, "Q4_K", 256, 144},  {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},   {15, "Q8_K", 256, 292},  {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},  {18, "IQ3_XXS", 256, 98}, {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},   {21, "IQ3_S", 256, 110}, {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136}, {29, "IQ1_M", 256, 56},  {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},   {39, "MXFP4", 32, 17},   {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
});
// clang-format on

// The types of metadata, by number.
constexpr std::uint32_t kUInt32Value = 4;
constexpr std::uint32_t kStringValue = 8;
constexpr std::uint32_t kArrayValue = 9;
constexpr auto kLeastValueBytes = std::to_array({1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8});

// Holds every length and count against what is left of the file before it acts on it.
class HeaderReader {
 public:
  HeaderReader(std::istream& stream, std::int64_t file_bytes)
      : stream_(stream), file_bytes_(file_bytes) {}

  std::int64_t position() const { return position_; }
  void now_at(std::string place) { place_ = std::move(place); }
  [[noreturn]] void fail(std::string_view cause) const {
    throw std::invalid_argument(fmt::format("{}: {}", place_, cause));
  }

  template <class T>
  T number() {
    T value = 0;
    advance(sizeof value);
    stream_.read(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  // Of things that take at least `bytes_each`.
  std::int64_t count(std::string_view things, int bytes_each,
                     std::int64_t most = kMostHeaderBytes) {
    const auto claimed = number<std::uint64_t>();
    if (claimed > static_cast<std::uint64_t>(file_bytes_ - position_) / bytes_each) {
      fail(fmt::format("truncated or damaged: it claims {} {}, and only {} bytes follow", claimed,
                       things, file_bytes_ - position_));
    }
    if (static_cast<std::int64_t>(claimed) > most) {
      fail(fmt::format("it claims {} {}, and the limit is {}", claimed, things, most));
    }
    return static_cast<std::int64_t>(claimed);
  }

  std::string name() { return text(count("bytes of a name", 1, kLongestName)); }

  std::string text(std::int64_t bytes) {
    std::string text(bytes, '\0');
    advance(std::ssize(text));
    stream_.read(text.data(), std::ssize(text));
    return text;
  }

  std::uint32_t value_type() {
    const auto type = number<std::uint32_t>();
    if (type >= kLeastValueBytes.size()) fail(fmt::format("unknown type of value {}", type));
    return type;
  }

  GgufValue value(std::uint32_t type, int depth = 0) {
    switch (type) {
      case 0:
        return {std::uint64_t{number<std::uint8_t>()}};
      case 1:
        return {std::int64_t{number<std::int8_t>()}};
      case 2:
        return {std::uint64_t{number<std::uint16_t>()}};
      case 3:
        return {std::int64_t{number<std::int16_t>()}};
      case kUInt32Value:
        return {std::uint64_t{number<std::uint32_t>()}};
      case 5:
        return {std::int64_t{number<std::int32_t>()}};
      case 6:
        return {double{number<float>()}};
      case 7:
        return {number<std::uint8_t>() != 0};
      case kStringValue:
        return {text(count("bytes of a string", 1))};
      case kArrayValue:
        return array(depth);
      case 10:
        return {number<std::uint64_t>()};
      case 11:
        return {number<std::int64_t>()};
      default:
        return {number<double>()};
    }
  }

 private:
  GgufValue array(int depth) {
    if (depth == kDeepestArray) fail(fmt::format("arrays are nested more than {} deep", depth));
    const std::uint32_t item = value_type();
    const std::int64_t items = count("items", kLeastValueBytes[item]);
    if (items <= std::min(kLongestKeptArray, items_left_)) {
      items_left_ -= items;
      GgufValue::Array kept;
      while (std::ssize(kept) < items) kept.push_back(value(item, depth + 1));
      return {std::move(kept)};
    }
    if (item == kStringValue) {
      for (std::int64_t k = 0; k < items; ++k) skip(count("bytes of a string", 1));
    } else if (item == kArrayValue) {
      for (std::int64_t k = 0; k < items; ++k) array(depth + 1);
    } else {
      skip(items * kLeastValueBytes[item]);
    }
    return {GgufValue::LongArray{items}};
  }

  void advance(std::int64_t bytes) {
    if (bytes > file_bytes_ - position_) {
      fail(fmt::format("truncated: the file ends here, after {} bytes", file_bytes_));
    }
    position_ += bytes;
    if (position_ > kMostHeaderBytes) {
      fail(fmt::format("the header is larger than the limit of {} MiB", kMostHeaderBytes >> 20));
    }
  }

  void skip(std::int64_t bytes) {
    advance(bytes);
    stream_.ignore(bytes);
  }

  std::istream& stream_;
  std::int64_t file_bytes_;
  std::int64_t position_ = 0;
  std::int64_t items_left_ = kMostEntries;  // That arrays may keep, which bounds their memory.
  std::string place_ = "header";
};

void read_version(HeaderReader& in) {
  if (in.number<std::uint32_t>() != std::bit_cast<std::uint32_t>(std::array{'G', 'G', 'U', 'F'})) {
    throw std::invalid_argument("not a GGUF file");
  }
  const auto version = in.number<std::uint32_t>();
  if (version == 2 || version == 3) return;
  if (version == 2U << 24 || version == 3U << 24) {
    throw std::invalid_argument("a big-endian GGUF file: convert it with `gguf-convert-endian`");
  }
  throw std::invalid_argument(fmt::format("GGUF version {}, where 2 or 3 is needed", version));
}

// Returns the tensors' alignment.
std::int64_t read_metadata(HeaderReader& in, std::int64_t pairs, GgufHeader& header) {
  std::uint64_t alignment = 32;
  for (std::int64_t k = 0; k < pairs; ++k) {
    in.now_at(fmt::format("metadata entry {}", k));
    const std::string key = in.name();
    in.now_at("metadata " + quote(key));
    const std::uint32_t type = in.value_type();
    const GgufValue& entry = header.metadata[key] = in.value(type);
    if (key != "general.alignment") continue;
    alignment = type == kUInt32Value ? std::get<std::uint64_t>(entry.value) : 0;
    if (!std::has_single_bit(alignment)) in.fail("expected a uint32 that is a power of two");
  }
  return static_cast<std::int64_t>(alignment);
}

// Its offset is in the data, and may be any 64 bits.
TensorRecord read_record(HeaderReader& in, std::int64_t alignment) {
  const auto axes = in.number<std::uint32_t>();
  if (axes > kMostAxes) in.fail(fmt::format("it has {} axes, and GGUF allows {}", axes, kMostAxes));
  TensorRecord record{.shape = std::vector<std::int64_t>(axes)};
  for (std::size_t axis = axes; axis-- > 0;) {
    record.shape[axis] = in.number<std::int64_t>();
    if (record.shape[axis] < 0) in.fail("its shape is impossibly large");
  }
  const auto type_id = in.number<std::uint32_t>();
  const auto offset = in.number<std::uint64_t>();
  if (offset % alignment != 0) {
    in.fail(fmt::format("its offset {} is not a multiple of {}", offset, alignment));
  }
  record.offset = static_cast<std::int64_t>(offset);

  const auto* type = std::ranges::find(kGgmlTypes, type_id, &GgmlType::id);
  if (type == kGgmlTypes.end()) {
    record.type = fmt::format("type {}", type_id);
    return record;
  }
  record.type = type->name;
  record.dtype = type->dtype;
  record.block_elements = type->block_elements;
  if (type->block_elements > 1) {
    const std::int64_t length = axes == 0 ? 1 : record.shape.back();
    if (length % type->block_elements != 0) {
      in.fail(fmt::format("its rows of {} are not whole blocks of {}, which hold {}", length,
                          type->name, type->block_elements));
    }
    record.shape.back() /= type->block_elements;
    record.shape.push_back(type->block_bytes);
  }
  try {
    record.bytes = bytes_of(type->dtype, record.shape);
  } catch (const std::invalid_argument& error) {
    in.fail(error.what());
  }
  return record;
}

void check_places(const TensorTable& records, std::uint64_t data_bytes) {
  std::multimap<std::uint64_t, const TensorTable::value_type*> by_offset;
  for (const auto& entry : records) by_offset.emplace(entry.second.offset, &entry);
  std::uint64_t end = 0;
  std::string_view previous;
  for (const auto& [offset, entry] : by_offset) {
    const auto& [name, record] = *entry;
    const auto bytes = static_cast<std::uint64_t>(record.bytes);
    if (offset > data_bytes || bytes > data_bytes - offset) {
      throw std::invalid_argument(fmt::format(
          "tensor {}: truncated: it has {} bytes from byte {} of the data, which has {}",
          quote(name), bytes, offset, data_bytes));
    }
    if (bytes == 0) continue;
    if (offset < end) {
      throw std::invalid_argument(
          fmt::format("tensor {}: its bytes overlap those of {}", quote(name), quote(previous)));
    }
    end = offset + bytes;
    previous = name;
  }
}

}  // namespace

GgufHeader read_gguf_header(std::istream& stream) {
  constexpr int kLeastRecordBytes = 24;
  constexpr int kLeastPairBytes = 13;
  const std::int64_t file_bytes = size_of_file(stream);
  HeaderReader in(stream, file_bytes);
  read_version(in);
  const std::int64_t tensors = in.count("tensors", kLeastRecordBytes, kMostEntries);
  const std::int64_t pairs = in.count("entries of metadata", kLeastPairBytes, kMostEntries);
  GgufHeader header;
  const std::int64_t alignment = read_metadata(in, pairs, header);

  TensorTable& records = header.tensors;
  for (std::int64_t k = 0; k < tensors; ++k) {
    in.now_at(fmt::format("the record of tensor {}", k));
    std::string name = in.name();
    in.now_at("tensor " + quote(name));
    if (!records.emplace(std::move(name), read_record(in, alignment)).second) {
      in.fail("the name appears twice");
    }
  }
  const std::int64_t data_start = (in.position() + alignment - 1) / alignment * alignment;
  check_places(records, std::max<std::int64_t>(file_bytes - data_start, 0));

  for (auto& [name, record] : records) record.offset += data_start;
  return header;
}

}  // namespace ks
