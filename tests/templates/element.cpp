#include "element.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace ks::packet_test {
namespace {

static_assert(std::numeric_limits<Value>::digits >= 64);
constexpr Value kInfinity = std::numeric_limits<Value>::infinity();
constexpr Value kNan = std::numeric_limits<Value>::quiet_NaN();

int bias(const Type& type) { return (1 << (type.bits() - type.mantissa - 2)) - 1; }
std::uint64_t sign_bit(const Type& type) { return std::uint64_t{1} << (type.bits() - 1); }

// The first code that is not a finite number. e4m3fn has one NaN and no infinity.
std::uint64_t first_special(const Type& type) {
  return sign_bit(type) - (type == kFloat8E4m3 ? 1 : std::uint64_t{1} << type.mantissa);
}

Value decode(const Type& type, std::uint64_t code) {
  const std::uint64_t magnitude = code & (sign_bit(type) - 1);
  const Value sign = code == magnitude ? 1 : -1;
  if (magnitude >= first_special(type)) {
    return magnitude == first_special(type) && type != kFloat8E4m3 ? sign * kInfinity : kNan;
  }
  const int exponent = std::max<int>(magnitude >> type.mantissa, 1);
  const std::uint64_t digits = magnitude - (std::uint64_t(exponent - 1) << type.mantissa);
  return sign * std::ldexp(Value(digits), exponent - bias(type) - type.mantissa);
}

int exponent_of(const Type& type, Value value) {
  return value == 0 ? 1 - bias(type) : std::max(std::ilogb(value), 1 - bias(type));
}

std::uint64_t encode(const Type& type, Value value) {
  if (std::isnan(value)) return sign_bit(type) - 1;
  const std::uint64_t sign = std::signbit(value) ? sign_bit(type) : 0;
  if (std::isinf(value)) return sign | first_special(type);
  const std::uint64_t binade = exponent_of(type, value) + bias(type) - 1;
  return sign | ((binade << type.mantissa) + std::uint64_t(std::fabs(value) / type.ulp(value)));
}

}  // namespace

Value Type::read(const std::byte* element) const {
  std::uint64_t code = 0;
  std::memcpy(&code, element, bytes);
  return mantissa > 0 ? decode(*this, code) : wrap(code);
}

void Type::write(Value value, std::byte* element) const {
  const auto code = mantissa > 0 ? encode(*this, value) : std::uint64_t(Integer(value));
  std::memcpy(element, &code, bytes);
}

Value Type::wrap(Integer value) const {
  const Integer modulus = Integer{1} << bits();
  value &= modulus - 1;
  return Value(kind == Kind::Signed && value >= modulus / 2 ? value - modulus : value);
}

Value Type::ulp(Value near) const {
  return std::ldexp(Value{1}, exponent_of(*this, near) - mantissa);
}

Value Type::round(Value value) const {
  if (std::isfinite(value)) value = std::rint(value / ulp(value)) * ulp(value);
  const Value largest = decode(*this, first_special(*this) - 1);
  if (!(std::fabs(value) > largest)) return value;
  return std::copysign(*this == kFloat8E4m3 ? largest : kInfinity, value);
}

Values Type::special_values() const {
  if (kind == Kind::Bool) return {0, 1};
  Values values;
  if (is_integer()) {
    const Integer top = sign_bit(*this);
    for (const Integer value : std::initializer_list<Integer>{0, 1, 2, 3, 7, bits() - 1, bits(), 32,
                                                              256, top / 2, top - 1, top}) {
      values.insert(values.end(), {wrap(value), wrap(-value)});
    }
    return values;
  }
  const Value least = decode(*this, 1);
  for (const Value value : {0.0L, 0.5L, 1.0L, 1.5L, 2.0L, 2.5L, 3.0L, 255.5L, 0x1p23L + 1, 0x1p31L,
                            0x1p32L, 0x1p63L, 0x1p64L, least, std::ldexp(least, mantissa),
                            decode(*this, first_special(*this) - 1), kInfinity}) {
    values.insert(values.end(), {round(value), round(-value)});
  }
  values.push_back(kNan);
  return values;
}

Value Type::random_value(std::mt19937_64& random) const {
  if (kind == Kind::Bool) return random() % 2;
  const std::uint64_t code = random() >> (64 - bits());
  if (is_integer()) return wrap(random() % 2 == 0 ? code : code >> random() % bits());
  if (random() % 4 == 0) return decode(*this, code);
  // Most of what is worth seeing happens at moderate sizes.
  const Value fraction = Value(static_cast<std::int64_t>(random())) * 0x1p-63L;
  return round(
      std::ldexp(fraction, random() % 2 == 0 ? int(random() % 4) : int(random() % 36) - 10));
}

}  // namespace ks::packet_test
