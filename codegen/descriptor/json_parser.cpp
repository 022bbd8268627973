// Builds the Json tree from RapidJSON's events. Its own tree has no limits, and allows a key twice.

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "codegen/descriptor/json.h"
#include "codegen/descriptor/limits.h"
#include "codegen/descriptor/spelling.h"
#include "codegen/descriptor/text.h"

namespace ks::descriptor {
namespace {

// RapidJSON 1.1 rounds some numbers wrongly, so they are taken as text.
constexpr unsigned kStrictSyntax =
    rapidjson::kParseInsituFlag | rapidjson::kParseNumbersAsStringsFlag;
constexpr unsigned kLenientSyntax = kStrictSyntax | rapidjson::kParseCommentsFlag |
                                    rapidjson::kParseTrailingCommasFlag |
                                    rapidjson::kParseNanAndInfFlag;

// NOLINTBEGIN(readability-identifier-naming,bugprone-derived-method-shadowing-base-method):
// RapidJSON names a handler's methods.

// Finds a document that has too many values before any memory goes on its tree.
struct ValueCounter : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, ValueCounter> {
  bool Default() { return ++count <= most; }
  static bool Key(const char* /*text*/, unsigned /*size*/, bool /*copy*/) { return true; }
  bool StartArray() { return ++depth <= kDeepestNesting && Default(); }
  bool StartObject() { return StartArray(); }
  bool EndArray(unsigned /*size*/) { return depth-- > 0; }
  bool EndObject(unsigned size) { return EndArray(size); }

  std::size_t most = 0;
  std::size_t count = 0;
  std::size_t depth = 0;
};

class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  explicit TreeBuilder(std::string root_path) : root_path_(std::move(root_path)) {}

  Json take_root() { return std::move(root_); }

  bool Null() { return add({}); }
  bool Bool(bool value) { return add_scalar(Scalar::from_bits(DType::Bool, value)); }
  bool RawNumber(const char* text, unsigned size, bool /*copy*/) {
    const auto reads_as = [&](auto& integer) {
      const auto [end, error] = std::from_chars(text, text + size, integer);
      return error == std::errc() && end == text + size;
    };
    if (std::int64_t n = 0; reads_as(n)) return add_scalar(Scalar::from_integer(DType::Int64, n));
    if (std::uint64_t n = 0; reads_as(n)) return add_scalar(Scalar::from_bits(DType::UInt64, n));
    return add_real({text, size});
  }
  bool String(const char* text, unsigned size, bool /*copy*/) {
    return is_utf8(text, size) && add({.kind = Json::Kind::String, .text = {text, size}});
  }
  bool Key(const char* text, unsigned size, bool /*copy*/) {
    key_.assign(text, size);
    return is_utf8(text, size);
  }
  bool StartArray() { return open(Json::Kind::List); }
  bool StartObject() { return open(Json::Kind::Object); }
  bool EndArray(unsigned /*size*/) {
    open_.pop_back();
    return true;
  }
  bool EndObject(unsigned size) {
    std::vector<std::string_view> keys;
    for (const Json& member : open_.back()->items) keys.emplace_back(member.key);
    std::sort(keys.begin(), keys.end());
    const auto twice = std::adjacent_find(keys.begin(), keys.end());
    if (twice != keys.end()) fail(fmt::format("the key {} appears twice", quote(*twice)));
    return EndArray(size);
  }
  // NOLINTEND(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)

  [[noreturn]] void fail_syntax(std::string_view text, rapidjson::ParseResult error) const {
    const rapidjson::ParseErrorCode code = error.Code();
    std::size_t at = error.Offset();
    std::string_view cause = rapidjson::GetParseError_En(code);
    if (code == rapidjson::kParseErrorTermination) {
      cause = rapidjson::GetParseError_En(refusal_);
    } else if (code == rapidjson::kParseErrorStringEscapeInvalid && text[at] != '\\') {
      cause = "A string holds a line end or a control character.";
    } else if (code == rapidjson::kParseErrorUnspecificSyntaxError) {
      cause = "A comment starts with // or /*.";
      if (at == text.size() && text.rfind("/*") != text.npos) {
        at = text.rfind("/*");
        cause = "This comment is never closed.";
      }
    }
    const std::string_view before = text.substr(0, at);
    fail(fmt::format("parse error at line {}, column {}: {}", 1 + std::ranges::count(before, '\n'),
                     at - before.rfind('\n'), cause));
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    std::string path = root_path_;
    for (std::size_t depth = 1; depth < open_.size(); ++depth) {
      const Json& parent = *open_[depth - 1];
      path = parent.kind == Json::Kind::List ? fmt::format("{}[{}]", path, parent.items.size() - 1)
                                             : member_path(path, open_[depth]->key);
    }
    Cursor(root_, path).fail(cause);
  }

  bool add(Json value) {
    value.key = std::exchange(key_, "");
    (open_.empty() ? root_ : open_.back()->items.emplace_back()) = std::move(value);
    return true;
  }

  bool add_scalar(Scalar value) { return add({.kind = Json::Kind::Scalar, .scalar = value}); }

  bool add_real(const std::string& text) {
    if (text == "NaN") return add({.kind = Json::Kind::String, .text = "nan"});
    if (text == "Infinity") return add({.kind = Json::Kind::String, .text = "inf"});
    if (text == "-Infinity") return add({.kind = Json::Kind::String, .text = "-inf"});
    if (text.find_first_of("IN") != text.npos) return refuse(rapidjson::kParseErrorValueInvalid);
    static const auto c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
    const double value = strtod_l(text.c_str(), nullptr, c_locale);
    if (std::isinf(value)) return refuse(rapidjson::kParseErrorNumberTooBig);
    return add_scalar(Scalar::from_real(DType::Float64, value));
  }

  // The reader's own check would pass an escape that is half of a surrogate pair.
  bool is_utf8(const char* text, unsigned size) {
    rapidjson::MemoryStream stream(text, size);
    for (unsigned code = 0; stream.Tell() < size;) {
      if (!rapidjson::UTF8<>::Decode(stream, &code)) {
        return refuse(rapidjson::kParseErrorStringInvalidEncoding);
      }
    }
    return true;
  }

  bool refuse(rapidjson::ParseErrorCode cause) {
    refusal_ = cause;
    return false;
  }

  bool open(Json::Kind kind) {
    if (open_.size() == kDeepestNesting) {
      fail(fmt::format("lists and objects may nest at most {} deep", kDeepestNesting));
    }
    add({.kind = kind});
    open_.push_back(open_.empty() ? &root_ : &open_.back()->items.back());
    return true;
  }

  std::string root_path_;
  Json root_;
  std::vector<Json*> open_;
  std::string key_;
  rapidjson::ParseErrorCode refusal_ = rapidjson::kParseErrorNone;
};

template <unsigned Syntax>
Json read_json_tree(std::string_view text, std::size_t most_values, const std::string& root) {
  // The library would take it for the end of the text.
  if (const std::size_t zero = text.find('\0'); zero != text.npos) {
    Cursor(Json(), root).fail(fmt::format("a zero byte at offset {}", zero));
  }
  const auto read = [&](auto& handler) {
    std::string scratch(text);
    rapidjson::InsituStringStream stream(scratch.data());
    return rapidjson::Reader().Parse<Syntax>(stream, handler);
  };
  ValueCounter counter{.most = most_values};
  read(counter);
  if (counter.count > most_values) {
    Cursor(Json(), root).fail(fmt::format("it may hold at most {} values", most_values));
  }
  TreeBuilder builder(root);
  if (const auto result = read(builder); result.IsError()) builder.fail_syntax(text, result);
  return builder.take_root();
}

}  // namespace

Json parse_json(std::string_view text, const JsonLimits& limits) {
  if (text.size() > limits.bytes) {
    Cursor(Json()).fail(fmt::format("larger than the limit of {} MiB", limits.bytes >> 20));
  }
  std::string utf8 = to_utf8(text);
  // To RapidJSON, only \n ends a comment.
  for (std::size_t at = utf8.find('\r'); at != utf8.npos; at = utf8.find('\r', at + 1)) {
    if (utf8[at + 1] != '\n') utf8[at] = '\n';
  }
  return read_json_tree<kLenientSyntax>(utf8, limits.values, "");
}

Json parse_strict_json(std::string_view text, std::size_t most_values, const std::string& root) {
  return read_json_tree<kStrictSyntax>(text, most_values, root);
}

}  // namespace ks::descriptor
