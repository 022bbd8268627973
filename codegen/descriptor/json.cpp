#include "codegen/descriptor/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "codegen/descriptor/spelling.h"

namespace ks::descriptor {
namespace {

std::string describe(const Json& json) {
  switch (json.kind) {
    case Json::Kind::Null:
      return "null";
    case Json::Kind::String:
      return quote(json.text);
    case Json::Kind::List:
      return "a list";
    case Json::Kind::Object:
      return "an object";
    case Json::Kind::Scalar:
      break;
  }
  if (json.scalar.dtype() == DType::Bool) return fmt::format("{}", json.scalar.bits() != 0);
  if (json.scalar.dtype() == DType::Int64) return std::to_string(json.scalar.integer());
  return fmt::format("{:#}", json.scalar.real());
}

void append_string(std::string& text, std::string_view value) {
  text += '"';
  for (const char c : value) {
    const bool is_plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    text += is_plain ? std::string(1, c) : fmt::format("\\u{:04x}", int{c});
  }
  text += '"';
}

void append_json(std::string& text, const Json& json) {
  const bool is_object = json.kind == Json::Kind::Object;
  if (json.kind == Json::Kind::String) {
    append_string(text, json.text);
  } else if (is_object || json.kind == Json::Kind::List) {
    text += is_object ? '{' : '[';
    for (const Json& item : json.items) {
      if (&item != json.items.data()) text += ',';
      if (is_object) {
        append_string(text, item.key);
        text += ':';
      }
      append_json(text, item);
    }
    text += is_object ? '}' : ']';
  } else if (json.scalar.dtype() == DType::UInt64) {
    text += std::to_string(json.scalar.bits());
  } else {
    // Seventeen digits are enough for any double, and no library prints them differently.
    const bool is_real = json.scalar.dtype() == DType::Float64;
    text += is_real ? fmt::format("{:.16e}", json.scalar.real()) : describe(json);
  }
}

}  // namespace

std::string member_path(std::string_view path, std::string_view key) {
  const bool plain =
      !key.empty() && key.size() <= 64 && std::all_of(key.begin(), key.end(), [](char c) {
        return c == '_' || (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') ||
               (c >= 'a' && c <= 'z');
      });
  if (!plain) return fmt::format("{}[{}]", path, quote(key));
  return fmt::format("{}{}{}", path, path.empty() ? "" : ".", key);
}

std::string Cursor::text() const {
  std::string text;
  append_json(text, *json_);
  return text;
}

void Cursor::fail(std::string_view cause) const {
  throw PlacedError(fmt::format("{}{}", path_.empty() ? kRootName : path_ + ": ", cause));
}

void Cursor::fail_type(std::string_view expected) const {
  fail(fmt::format("expected {}, found {}", expected, describe(*json_)));
}

const std::string& Cursor::string() const {
  if (!is_string()) fail_type("a string");
  return json_->text;
}

bool Cursor::is_named_float() const {
  return is_string() && (json_->text == "inf" || json_->text == "-inf" || json_->text == "nan");
}

Scalar Cursor::scalar() const {
  if (is_scalar()) return json_->scalar;
  if (!is_named_float()) fail_type("a number");
  using Limits = std::numeric_limits<double>;
  const double magnitude = json_->text == "nan" ? Limits::quiet_NaN() : Limits::infinity();
  return Scalar::from_real(DType::Float64, json_->text == "-inf" ? -magnitude : magnitude);
}

std::int64_t Cursor::integer() const {
  if (!is_scalar() || json_->scalar.dtype() != DType::Int64) fail_type("an integer");
  return json_->scalar.integer();
}

bool Cursor::boolean() const {
  if (!is_scalar() || json_->scalar.dtype() != DType::Bool) fail_type("true or false");
  return json_->scalar.bits() != 0;
}

std::vector<Cursor> Cursor::items() const {
  if (!is_list()) fail_type("a list");
  std::vector<Cursor> result;
  for (const Json& item : json_->items) {
    result.emplace_back(item, fmt::format("{}[{}]", path_, result.size()));
  }
  return result;
}

std::vector<Cursor> Cursor::items_or_self() const {
  return is_list() ? items() : std::vector{*this};
}

std::vector<Cursor> Cursor::members() const {
  if (json_->kind != Json::Kind::Object) fail_type("an object");
  std::vector<Cursor> result;
  for (const Json& item : json_->items) result.emplace_back(item, member_path(path_, item.key));
  return result;
}

std::optional<Cursor> Cursor::find(std::string_view key) const {
  if (json_->kind != Json::Kind::Object) fail_type("an object");
  for (const Json& item : json_->items) {
    if (item.key == key && item.kind != Json::Kind::Null) {
      return Cursor(item, member_path(path_, key));
    }
  }
  return std::nullopt;
}

Cursor Cursor::operator[](std::string_view key) const {
  auto member = find(key);
  if (!member) fail(fmt::format("{} is missing", quote(key)));
  return *std::move(member);
}

void Cursor::allow_keys(std::initializer_list<std::string_view> keys) const {
  for (const Cursor& member : members()) {
    if (std::find(keys.begin(), keys.end(), member.key()) == keys.end()) {
      member.fail(unknown_name("key", member.key(), keys));
    }
  }
}

}  // namespace ks::descriptor
