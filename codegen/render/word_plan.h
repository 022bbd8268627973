#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/render/bit_provenance.h"
#include "codegen/render/target.h"

namespace ks {

// Part of a packet, made a word at a time:  shift(shuffle(window's bytes)) & mask.
struct WordTerm {
  int window = 0;
  std::vector<int> bytes;  // Those of each word. -1 is any.
  bool shifts_left = false;
  std::vector<std::uint32_t> shifts;  // One for each word.
  std::vector<std::uint32_t> masks;
};

// A packet of `carrier` lanes, as the OR of its terms and of `ones`.
struct WordPlan {
  DType carrier = DType::UInt8;  // An integer type that holds every lane.
  // uint32, or uint16. Vector units shift 16-bit words by multiplying, so there a shift to the
  // right is by at most 8, and serves only the low byte.
  DType word = DType::UInt32;
  bool reversed = false;  // Whether each 32 bits of the windows are bit-reversed first.
  std::vector<WordTerm> terms;
  std::vector<std::uint32_t> ones;

  int operations() const;
};

// The shortest plan found for a value of `dtype`. Nothing, if some bit is unknown, none is loaded,
// or the packet is too large to shuffle. With `picks`, each term's bytes are picked from memory,
// and not from a window that has been loaded whole.
std::optional<WordPlan> plan_words(const std::vector<Bits>& lanes, DType dtype,
                                   const Target& target, bool picks);

}  // namespace ks
