#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/render/lane_facts.h"

namespace ks {

// Where one bit of a value comes from.
struct Bit {
  static constexpr int kZero = -1;
  static constexpr int kOne = -2;
  static constexpr int kUnknown = -3;

  std::int16_t window = kUnknown;  // One of LaneFacts' windows, or one of the three above.
  std::int16_t position = 0;       // Among the window's bits.

  bool is_zero() const { return window == kZero; }
  bool is_one() const { return window == kOne; }
  bool is_unknown() const { return window == kUnknown; }
  bool is_loaded() const { return window >= 0; }
  friend bool operator==(const Bit&, const Bit&) = default;
};

// A value in one lane, low bit first. For a float, these are the bits of the integer that it holds.
using Bits = std::vector<Bit>;

struct Provenance {
  std::vector<Bits> lanes;  // Empty if nothing is known.
  int operations = 0;       // That computing the value as it is written would take.
  bool rearranges = false;  // Whether it depends on a load that is not contiguous.
};

// Follows each bit of each lane through masks, shifts, comparisons, casts, products with constants
// and sums of disjoint bits. It knows no program: a field is whatever bits end up side by side.
class BitProvenance {
 public:
  explicit BitProvenance(const LaneFacts& facts)  // Which must outlive it.
      : facts_(facts), known_(facts.kernel().values.size()) {}

  const Provenance& operator[](ValueId id);

 private:
  Provenance trace(ValueId id);
  Bits trace_load(ValueId id, int lane) const;
  Bits trace_map(const Value& value, int lane);

  const LaneFacts& facts_;
  std::vector<std::optional<Provenance>> known_;
};

}  // namespace ks
