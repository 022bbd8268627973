#pragma once

// Element types as data, with their arithmetic defined in terms of real numbers.

#include <array>
#include <cstddef>
#include <random>
#include <string_view>
#include <vector>

namespace ks::packet_test {

// Holds any element of any type exactly.
using Value = long double;
using Values = std::vector<Value>;
__extension__ using Integer = __int128;

struct Type {
  enum class Kind { Bool, Signed, Unsigned, Float, Storage };

  std::string_view name;
  Kind kind;
  int bytes;
  int mantissa = 0;  // Stored bits.

  int bits() const { return 8 * bytes; }
  bool is_integer() const { return kind == Kind::Signed || kind == Kind::Unsigned; }
  bool operator==(const Type& other) const { return name == other.name; }

  Value read(const std::byte* element) const;
  void write(Value value, std::byte* element) const;

  Value wrap(Integer value) const;
  // The nearest value of a floating-point type, with ties to even, and PyTorch's overflow.
  Value round(Value value) const;
  Value ulp(Value near) const;
  Values special_values() const;
  Value random_value(std::mt19937_64& random) const;
};

inline constexpr Type kBool{"bool", Type::Kind::Bool, 1};
inline constexpr Type kInt8{"int8", Type::Kind::Signed, 1};
inline constexpr Type kInt16{"int16", Type::Kind::Signed, 2};
inline constexpr Type kInt32{"int32", Type::Kind::Signed, 4};
inline constexpr Type kInt64{"int64", Type::Kind::Signed, 8};
inline constexpr Type kUint8{"uint8", Type::Kind::Unsigned, 1};
inline constexpr Type kUint16{"uint16", Type::Kind::Unsigned, 2};
inline constexpr Type kUint32{"uint32", Type::Kind::Unsigned, 4};
inline constexpr Type kUint64{"uint64", Type::Kind::Unsigned, 8};
inline constexpr Type kFloat32{"float32", Type::Kind::Float, 4, 23};
inline constexpr Type kFloat64{"float64", Type::Kind::Float, 8, 52};
inline constexpr Type kFloat16{"float16", Type::Kind::Storage, 2, 10};
inline constexpr Type kBfloat16{"bfloat16", Type::Kind::Storage, 2, 7};
inline constexpr Type kFloat8E4m3{"float8_e4m3fn", Type::Kind::Storage, 1, 3};
inline constexpr Type kFloat8E5m2{"float8_e5m2", Type::Kind::Storage, 1, 2};

inline constexpr std::array kIntegers = {kInt8,  kUint8,  kInt16, kUint16,
                                         kInt32, kUint32, kInt64, kUint64};
inline constexpr std::array kFloats = {kFloat32, kFloat64};
inline constexpr std::array kStorage = {kFloat16, kBfloat16, kFloat8E4m3, kFloat8E5m2};
inline constexpr std::array kNumbers = {kInt8,   kUint8, kInt16,  kUint16,  kInt32,
                                        kUint32, kInt64, kUint64, kFloat32, kFloat64};

}  // namespace ks::packet_test
