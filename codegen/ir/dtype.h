#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ks {

enum class DType : std::uint8_t {
  Bool,
  UInt8,
  Int8,
  UInt16,
  Int16,
  UInt32,
  Int32,
  UInt64,
  Int64,
  Float8E4M3,
  Float8E5M2,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Float8E8M0,    // A power of two, from 2^-127 to 2^127, or NaN. It has no sign and no zero.
  Float4E2M1x2,  // Two floats in a byte. Descriptors only move it, so kernels take it for a uint8.
};

// Bit flags, so that an op can name the categories that it accepts.
enum Category : std::uint8_t {
  kBoolean = 1,
  kUnsigned = 2,
  kSigned = 4,
  kStorage = 8,  // Narrow floats: they move, and cast to and from float32, but have no arithmetic.
  kReal = 16,
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;  // PyTorch's, and the type's name in the templates.
  int bytes;
  Category category;
  int precision;  // Significant bits, sign aside.
};

inline constexpr std::array<DTypeInfo, 17> kDTypes = {{
    {DType::Bool, "bool", 1, kBoolean, 1},
    {DType::UInt8, "uint8", 1, kUnsigned, 8},
    {DType::Int8, "int8", 1, kSigned, 7},
    {DType::UInt16, "uint16", 2, kUnsigned, 16},
    {DType::Int16, "int16", 2, kSigned, 15},
    {DType::UInt32, "uint32", 4, kUnsigned, 32},
    {DType::Int32, "int32", 4, kSigned, 31},
    {DType::UInt64, "uint64", 8, kUnsigned, 64},
    {DType::Int64, "int64", 8, kSigned, 63},
    {DType::Float8E4M3, "float8_e4m3fn", 1, kStorage, 4},
    {DType::Float8E5M2, "float8_e5m2", 1, kStorage, 3},
    {DType::Float16, "float16", 2, kStorage, 11},
    {DType::BFloat16, "bfloat16", 2, kStorage, 8},
    {DType::Float32, "float32", 4, kReal, 24},
    {DType::Float64, "float64", 8, kReal, 53},
    {DType::Float8E8M0, "float8_e8m0fnu", 1, kStorage, 1},
    {DType::Float4E2M1x2, "float4_e2m1fn_x2", 1, kUnsigned, 8},
}};

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)]; }
constexpr std::string_view name_of(DType dtype) { return info(dtype).name; }
constexpr int size_of(DType dtype) { return info(dtype).bytes; }

constexpr bool is_a(DType dtype, int categories) { return info(dtype).category & categories; }
constexpr bool is_integer(DType dtype) { return is_a(dtype, kUnsigned | kSigned); }
constexpr bool is_floating(DType dtype) { return is_a(dtype, kStorage | kReal); }
constexpr bool is_storage(DType dtype) { return is_a(dtype, kStorage); }

constexpr DType unsigned_of_size(int bytes) {
  return bytes == 1   ? DType::UInt8
         : bytes == 2 ? DType::UInt16
         : bytes == 4 ? DType::UInt32
                      : DType::UInt64;
}

}  // namespace ks
