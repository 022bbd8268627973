#include "codegen/descriptor/text.h"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/ostreamwrapper.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

namespace ks::descriptor {

std::string to_utf8(std::string_view bytes) {
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> in(memory);
  if (in.GetType() == rapidjson::kUTF8) return std::string(bytes.substr(in.HasBOM() ? 3 : 0));

  using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  std::ostringstream text;
  rapidjson::OStreamWrapper out(text);
  bool is_valid = true;
  while (is_valid && in.Peek() != 0) is_valid = Transcoder::Transcode(in, out);
  if (!is_valid || memory.Tell() < bytes.size() || bytes.size() % 2 != 0) {
    const auto line = 1 + std::ranges::count(text.view(), '\n');
    throw std::invalid_argument(
        fmt::format("descriptor: line {}: this is not UTF-8 or UTF-16 text", line));
  }
  return std::move(text).str();
}

}  // namespace ks::descriptor
