#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "codegen/ir/primitives.h"
#include "codegen/reference/estimate.h"

namespace ks::reference {

// One element of an Estimate. The interval holds the value.
struct Element {
  std::uint64_t bits = 0;
  Interval interval;
};

inline std::uint64_t load_bits(const std::byte* array, int bytes, std::int64_t index) {
  return with_word_of(bytes, [&](auto word) -> std::uint64_t {
    std::memcpy(&word, array + index * sizeof(word), sizeof(word));
    return word;
  });
}

inline void store_bits(std::byte* array, int bytes, std::int64_t index, std::uint64_t bits) {
  with_word_of(bytes, [&]<class Word>(Word) {
    const auto word = static_cast<Word>(bits);
    std::memcpy(array + index * sizeof(word), &word, sizeof(word));
  });
}

// The numbers of one dtype in ascending order, which lets one kind of interval serve every dtype.
class Ranking {
 public:
  explicit Ranking(DType dtype);

  DType dtype() const { return dtype_; }
  int bytes() const { return bytes_; }
  bool floating() const { return floating_; }
  Rank lowest() const { return lowest_; }  // Of a float type, minus infinity if it has one.
  Rank highest() const { return highest_; }
  Interval everything() const { return {.low = lowest_, .high = highest_, .nan = floating_}; }
  std::uint64_t nan_bits() const { return sign_ - 1; }

  // A NaN's rank lies beyond the numbers'.
  Rank rank(std::uint64_t bits) const {
    if (floating_) return static_cast<Rank>((bits & sign_) != 0 ? ~(bits ^ sign_) : bits);
    return static_cast<Rank>((bits ^ flip_) - bias_);
  }
  std::uint64_t bits(Rank rank) const {
    if (floating_) return rank < 0 ? ~rank | sign_ : rank;
    return (rank + bias_) ^ flip_;
  }
  Scalar scalar(Rank rank) const { return Scalar::from_bits(dtype_, bits(rank)); }

  double real(Rank rank) const {
    if (dtype_ != DType::Float32) return scalar(rank).real();
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits(rank)));
  }
  std::uint64_t round(long double value) const {  // To float32 or float64.
    if (dtype_ == DType::Float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    return std::bit_cast<std::uint64_t>(static_cast<double>(value));
  }

  Interval point(std::uint64_t bits) const {
    const Rank at = rank(bits);
    if (floating_ && (at < lowest_ || at > highest_)) return {.nan = true};
    return {.low = at, .high = at};
  }

  Element get(const Estimate& from, std::int64_t index) const {
    const std::uint64_t bits = load_bits(from.value.bytes.data(), bytes_, index);
    return {bits, from.is_exact() ? point(bits) : from.bounds[index]};
  }
  // An exact estimate stays so until it is given an element that is not.
  void set(Estimate& into, std::int64_t index, const Element& element) const {
    store_bits(into.value.bytes.data(), bytes_, index, element.bits);
    if (into.is_exact()) {
      if (element.interval.is_point()) return;
      add_bounds(into);
    }
    into.bounds[index] = element.interval;
  }

 private:
  void add_bounds(Estimate& exact) const;

  DType dtype_;
  int bytes_;
  bool floating_;
  std::uint64_t sign_;
  std::uint64_t flip_;
  std::uint64_t bias_;
  Rank lowest_ = 0;
  Rank highest_ = 0;
};

// Of a float type.
inline constexpr Rank kMinusZero = -1;
inline constexpr Rank kPlusZero = 0;
inline constexpr Interval kEitherZero = {.low = kMinusZero, .high = kPlusZero};

}  // namespace ks::reference
