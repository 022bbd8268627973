#include "runtime/bundle/format.h"

#include <fmt/core.h>

#include <stdexcept>

#include "runtime/support/digest.h"

namespace ks::bundle_format {
namespace {

// As in PNG, a transfer that took the file for text shows in these bytes.
constexpr std::string_view kMagic = "\x89KSB\r\n\x1a\n";
constexpr std::size_t kVersionAt = 8;
constexpr std::size_t kLengthAt = 16;
constexpr std::size_t kChecksumAt = 24;

}  // namespace

void append_number(std::string& bytes, std::int64_t number) {
  for (std::size_t i = 0; i < kNumberBytes; ++i) bytes += static_cast<char>(number >> 8 * i);
}

std::int64_t number_at(std::string_view bytes, std::size_t offset) {
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < kNumberBytes; ++i) {
    bits |= std::uint64_t{static_cast<unsigned char>(bytes[offset + i])} << 8 * i;
  }
  return static_cast<std::int64_t>(bits);
}

std::string seal(std::string_view body) {
  std::string file(kMagic);
  append_number(file, kVersion);
  append_number(file, static_cast<std::int64_t>(kHeaderBytes + body.size()));
  file += digest({body});
  file += body;
  return file;
}

bool has_magic(std::string_view start) { return start.starts_with(kMagic); }

std::int64_t version_of(std::string_view start) { return number_at(start, kVersionAt); }

void check_header(std::string_view start, std::int64_t file_bytes) {
  if (!has_magic(start)) {
    throw std::invalid_argument("this is not a bundle: `kernsmith export` writes those");
  }
  if (start.size() < kHeaderBytes) {
    throw std::invalid_argument("the bundle is truncated: it ends within its header");
  }
  if (const std::int64_t version = version_of(start); version < 1 || version > kVersion) {
    throw std::invalid_argument(fmt::format(
        "the bundle has version {}, and this Kernsmith reads versions 1 to {}: {}", version,
        kVersion,
        version > kVersion ? "upgrade it, or export the bundle with it" : "the file is damaged"));
  }
  if (const std::int64_t length = number_at(start, kLengthAt); length != file_bytes) {
    throw std::invalid_argument(
        fmt::format("the bundle is {}: it has {} bytes, and its header says {}",
                    length > file_bytes ? "truncated" : "damaged", file_bytes, length));
  }
  if (file_bytes > kMostBytes) {
    throw std::invalid_argument(
        fmt::format("the bundle is larger than the limit of {} MiB", kMostBytes >> 20));
  }
}

void check_checksum(std::string_view file) {
  if (file.substr(kChecksumAt, kHeaderBytes - kChecksumAt) != digest({file.substr(kHeaderBytes)})) {
    throw std::invalid_argument("the bundle is damaged: it does not match its checksum");
  }
}

}  // namespace ks::bundle_format
