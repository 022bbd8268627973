#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/scalar.h"

namespace ks::descriptor {

struct Json {
  enum class Kind : std::uint8_t { Null, Scalar, String, List, Object };

  Kind kind = Kind::Null;
  Scalar scalar;  // A bool, int64, uint64 or float64.
  std::string text;
  std::string key;  // Within its object.
  std::vector<Json> items;
};

struct JsonLimits {
  std::size_t bytes = std::size_t{32} << 20;
  std::size_t values = 2'000'000;
};

// Both throw std::invalid_argument for bad syntax, a duplicate key or a document past the limits.
// The first takes JSON as people save it (text.h). The paths in the second's errors start at
// `root`.
Json parse_json(std::string_view text, const JsonLimits& limits = {});
Json parse_strict_json(std::string_view text, std::size_t most_values, const std::string& root);

// An error whose message already starts with its place in the descriptor.
struct PlacedError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// A JSON value, which must outlive the cursor, and the path to it. Asking for the wrong type
// throws.
class Cursor {
 public:
  explicit Cursor(const Json& json, std::string path = "") : json_(&json), path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  const std::string& key() const { return json_->key; }
  std::string text() const;  // As JSON, the same however it was spaced.
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_type(std::string_view expected) const;

  // Runs `step`, and blames this place for any std::invalid_argument that names none.
  template <class Step>
  auto blame(const Step& step, std::string_view prefix = "") const {
    try {
      return step();
    } catch (const PlacedError&) {
      throw;
    } catch (const std::invalid_argument& error) {
      fail(std::string(prefix) + error.what());
    }
  }

  bool is_null() const { return json_->kind == Json::Kind::Null; }
  bool is_scalar() const { return json_->kind == Json::Kind::Scalar; }
  bool is_string() const { return json_->kind == Json::Kind::String; }
  bool is_list() const { return json_->kind == Json::Kind::List; }

  const std::string& string() const;
  Scalar scalar() const;  // Also of "inf", "-inf" and "nan", which JSON lacks.
  bool is_named_float() const;
  std::int64_t integer() const;
  bool boolean() const;

  std::vector<Cursor> items() const;
  std::vector<Cursor> items_or_self() const;  // A lone value counts as a list of one.
  std::vector<Cursor> members() const;
  std::optional<Cursor> find(std::string_view key) const;  // Null counts as absent.
  Cursor operator[](std::string_view key) const;
  void allow_keys(std::initializer_list<std::string_view> keys) const;

 private:
  const Json* json_;
  std::string path_;
};

std::string member_path(std::string_view path, std::string_view key);

// What errors call the whole document.
inline constexpr std::string_view kRootName = "descriptor: ";

// Runs `read`, on a document that is no descriptor.
template <class Read>
auto without_root_name(const Read& read) try {
  return read();
} catch (const std::invalid_argument& error) {
  if (!std::string_view(error.what()).starts_with(kRootName)) throw;
  throw std::invalid_argument(error.what() + kRootName.size());
}

}  // namespace ks::descriptor
