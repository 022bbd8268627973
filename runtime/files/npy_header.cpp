#include "runtime/files/npy_header.h"

#include <fmt/core.h>

#include <charconv>
#include <istream>
#include <set>
#include <stdexcept>
#include <string_view>

namespace ks {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = 1 << 20;

// Reads the one Python dict that a header holds.
class DictParser {
 public:
  explicit DictParser(std::string_view text) : text_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<std::string> keys;
    list("{", "}", [&] {
      const std::string key = string();
      if (!keys.insert(key).second) fail("each key only once");
      expect(":");
      if (key == "descr") {
        if (accept("[")) throw std::invalid_argument("holds records, and not plain numbers");
        header.descr = string();
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      } else if (key == "shape") {
        list("(", ")", [&] { header.shape.push_back(size()); });
      } else {
        fail("no keys but descr, fortran_order and shape");
      }
    });
    if (keys.size() < 3) fail("the keys descr, fortran_order and shape");
    return header;
  }

 private:
  template <typename ParseItem>
  void list(std::string_view open, std::string_view close, ParseItem item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string string() {
    if (!accept("'") && !accept("\"")) fail("a string");
    const std::size_t end = text_.find(text_[at_ - 1], at_);
    if (end == std::string_view::npos) fail("a closing quote");
    std::string value(text_.substr(at_, end - at_));
    at_ = end + 1;
    return value;
  }

  std::int64_t size() {
    std::int64_t value = 0;
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    if (error != std::errc() || value < 0) fail("a size");
    at_ = end - text_.data();
    accept("L");  // Python 2 wrote this.
    return value;
  }

  bool accept(std::string_view token) {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    if (!text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("'{}'", token));
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw std::invalid_argument(
        fmt::format("damaged header: expected {} at character {}", expected, at_ + 1));
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

std::string take(std::istream& stream, std::size_t count) {
  std::string bytes(count, '\0');
  if (!stream.read(bytes.data(), std::ssize(bytes))) {
    throw std::invalid_argument("truncated: it ends inside its header");
  }
  return bytes;
}

}  // namespace

NpyHeader read_npy_header(std::istream& stream) {
  std::string magic(kMagic.size(), '\0');
  stream.read(magic.data(), std::ssize(magic));
  if (magic != kMagic) throw std::invalid_argument("not a .npy file");

  const int version = static_cast<unsigned char>(take(stream, 2)[0]);
  if (version < 1 || version > 3) {
    throw std::invalid_argument(fmt::format(".npy version {} is not one of 1, 2 and 3", version));
  }
  std::size_t length = 0;
  const std::string digits = take(stream, version == 1 ? 2 : 4);
  for (std::size_t k = 0; k < digits.size(); ++k) {
    length |= std::size_t{static_cast<unsigned char>(digits[k])} << (8 * k);
  }
  if (length > kMaxHeaderBytes) {
    throw std::invalid_argument(fmt::format("damaged header: it claims {} bytes", length));
  }
  return DictParser(take(stream, length)).parse();
}

std::string encode(const NpyHeader& header) {
  std::string sizes;
  for (const std::int64_t size : header.shape) sizes += fmt::format("{}, ", size);
  std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}",
                                 header.descr, header.fortran_order ? "True" : "False", sizes);
  // The elements start at a multiple of 64 bytes.
  const std::size_t unpadded = kMagic.size() + 4 + dict.size() + 1;
  dict += std::string(-unpadded % 64, ' ') + '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size()),
                                          static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic) + version_and_length + dict;
}

}  // namespace ks
