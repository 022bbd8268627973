#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/render/bit_provenance.h"

namespace ks {

// Part of a packet, made a 32-bit word at a time:  shift(shuffle(window's bytes)) & mask.
struct WordTerm {
  int window = 0;
  std::vector<int> bytes;  // Four for each word. -1 is any.
  bool shifts_left = false;
  std::vector<std::uint32_t> shifts;  // One for each word.
  std::vector<std::uint32_t> masks;
};

// A packet of `carrier` lanes, as the OR of its terms and of `ones`.
struct WordPlan {
  DType carrier = DType::UInt8;  // The narrowest unsigned type that holds every lane.
  bool reversed = false;         // Whether each word of the windows is bit-reversed first.
  std::vector<WordTerm> terms;
  std::vector<std::uint32_t> ones;

  int operations() const;
};

// Nothing, if some bit is unknown, none is loaded, or the packet is too large to shuffle.
std::optional<WordPlan> plan_words(const std::vector<Bits>& lanes);

}  // namespace ks
