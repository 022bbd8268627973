// Builds the Json tree from nlohmann/json's events. Its own tree would drop duplicate keys and
// their order, and has no limits.

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "codegen/descriptor/json.h"
#include "codegen/descriptor/limits.h"
#include "codegen/descriptor/spelling.h"
#include "codegen/descriptor/text.h"

namespace ks::descriptor {
namespace {

class TreeBuilder {
 public:
  explicit TreeBuilder(std::string root_path) : root_path_(std::move(root_path)) {}

  Json take_root() { return std::move(root_); }

  bool null() { return add({}); }
  bool boolean(bool value) { return add_scalar(Scalar::from_bits(DType::Bool, value)); }
  bool number_integer(std::int64_t value) {
    return add_scalar(Scalar::from_integer(DType::Int64, value));
  }
  bool number_unsigned(std::uint64_t value) {
    return add_scalar(Scalar::from_bits(value > INT64_MAX ? DType::UInt64 : DType::Int64, value));
  }
  bool number_float(double value, const std::string& /*text*/) {
    return add_scalar(Scalar::from_real(DType::Float64, value));
  }
  bool string(std::string& text) {
    return add({.kind = Json::Kind::String, .text = std::move(text)});
  }
  static bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool key(std::string& name) {
    key_ = std::move(name);
    return true;
  }
  bool start_array(std::size_t /*size*/) { return open(Json::Kind::List); }
  bool start_object(std::size_t /*size*/) { return open(Json::Kind::Object); }
  bool end_array() {
    open_.pop_back();
    return true;
  }
  bool end_object() {
    std::vector<std::string_view> keys;
    for (const Json& member : open_.back()->items) keys.emplace_back(member.key);
    std::sort(keys.begin(), keys.end());
    const auto twice = std::adjacent_find(keys.begin(), keys.end());
    if (twice != keys.end()) fail(fmt::format("the key {} appears twice", quote(*twice)));
    return end_array();
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) const {
    // Drops the library's error number, and the echo of the input, which may be any bytes.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    fail(cause.substr(0, std::min(cause.find("; last read"), kLongestCause)));
  }

 private:
  static constexpr std::size_t kLongestCause = 200;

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
};

}  // namespace

Json parse_json(std::string_view text, const JsonLimits& limits) {
  if (text.size() > limits.bytes) {
    Cursor(Json()).fail(fmt::format("larger than the limit of {} MiB", limits.bytes >> 20));
  }
  return parse_strict_json(to_strict_json(text), limits.values, "");
}

Json parse_strict_json(std::string_view text, std::size_t most_values, const std::string& root) {
  if (count_values(text) > most_values) {
    Cursor(Json(), root).fail(fmt::format("it may hold at most {} values", most_values));
  }
  // The library would take it for the end of the text.
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    Cursor(Json(), root).fail(fmt::format("a zero byte at offset {}", zero));
  }
  TreeBuilder builder(root);
  nlohmann::json::sax_parse(text, &builder);
  return builder.take_root();
}

}  // namespace ks::descriptor
