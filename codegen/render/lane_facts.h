#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "codegen/render/layout.h"

namespace ks {

// An index that is `base`, the same in all lanes, plus a constant for each lane.
struct Spread {
  Expr base;                          // Has no constant term.
  std::vector<std::int64_t> offsets;  // The lanes past `width` repeat the last before it.
  int width = 1;

  bool is_uniform() const;
  bool is_contiguous() const;
};

// How the lanes of an access lie in memory.
enum class Pattern : std::uint8_t {
  Uniform,
  Contiguous,
  Packed,  // Within a short window, in a fixed arrangement.
  Gathered,
};

// Consecutive elements that one or more loads take all their lanes from.
struct Window {
  int buffer = 0;
  Expr base;
  std::int64_t first = 0;  // From `base`.
  std::int64_t count = 0;
  ValueId mask = kNoValue;  // Uniform.
};

struct LaneFact {
  bool uniform = false;
  std::vector<Scalar> constants;  // If known: one for each lane or, if uniform, one for all.
  ValueId same_as = kNoValue;     // An operand that it equals in this layout.
  Expr index;                     // Value::index, in the layout's variables.
  std::optional<Spread> spread;
  Pattern pattern = Pattern::Gathered;  // Of a load.
  int run = 1;                          // Aligned runs of so many lanes are equal.
  int window = -1;                      // Of a load that has one.

  bool is_constant() const { return !constants.empty(); }
  Scalar constant(int lane) const { return constants[uniform ? 0 : lane]; }
};

// What is known of each live value across the lanes of a packet.
class LaneFacts {
 public:
  // `assumed` gives the outcome of some Test values. The kernel must outlive the facts.
  LaneFacts(const Kernel& kernel, Layout layout, const std::map<ValueId, bool>& assumed = {});

  const Kernel& kernel() const { return kernel_; }
  const Layout& layout() const { return layout_; }
  const LaneFact& operator[](ValueId id) const { return facts_[id]; }
  const Window& window(int id) const { return windows_[id]; }
  const std::vector<Window>& windows() const { return windows_; }

  // Then a window is never loaded whole, and may be long.
  bool picks_lanes() const { return !layout_.positions.empty(); }

  // Whether a load with this mask can read in this lane.
  bool may_be_true(ValueId mask, int lane) const;
  bool is_always_true(ValueId mask) const;

  Expr place(const Expr& index) const { return at_index(index, layout_.axes); }
  std::optional<Spread> spread_of(const Expr& placed) const;
  Pattern pattern_of(const Access& access) const;

 private:
  std::int64_t longest_window(int buffer) const;
  int run_of(const Value& value, const LaneFact& fact) const;
  bool varies(const Atom& variable) const;
  void learn_position(const Value& value, LaneFact& fact) const;
  void learn_test(LaneFact& fact) const;
  void learn_load(const Value& value, LaneFact& fact);
  void learn_map(const Value& value, LaneFact& fact) const;
  void merge_windows();

  const Kernel& kernel_;
  Layout layout_;
  std::vector<LaneFact> facts_;
  std::vector<Window> windows_;
};

}  // namespace ks
