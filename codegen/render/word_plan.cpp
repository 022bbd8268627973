#include "codegen/render/word_plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "codegen/render/byte_picks.h"

namespace ks {
namespace {

constexpr std::size_t kMostBytes = 128;

// A bit that a word needs.
struct Move {
  int to = 0;
  int window = 0;
  int from = 0;
  int plane = 0;  // Moves from different planes share no shuffle.
};

// A window's bytes, side by side in a word.
using Shuffle = std::array<int, 4>;
constexpr Shuffle kUnused = {-1, -1, -1, -1};

// The moves that one shift of a shuffled word makes.
struct Cover {
  std::size_t shuffle = 0;  // Among the window's.
  int distance = 0;         // To the right.
  Shuffle bytes = kUnused;
  std::uint32_t mask = 0;
  int new_bytes = 0;
};

Cover cover(const std::vector<Move>& moves, std::size_t shuffle, Shuffle bytes, int distance,
            int word_bits) {
  Cover result{shuffle, distance, bytes};
  for (const Move& move : moves) {
    const int place = move.to + distance;
    if (move.window != moves[0].window || move.plane != moves[0].plane || place < 0 ||
        place >= word_bits || place % 8 != move.from % 8)
      continue;
    if (word_bits == 16 && distance > 0 && (distance > 8 || move.to >= 8)) continue;
    int& byte = result.bytes[place / 8];
    if (byte >= 0 && byte != move.from / 8) continue;
    result.new_bytes += byte < 0 ? 1 : 0;
    byte = move.from / 8;
    result.mask |= 1U << move.to;
  }
  return result;
}

// The shift that makes the first move and most others, from a shuffle already in use if it can.
Cover best_cover(const std::vector<Move>& moves, const std::vector<Shuffle>& shuffles,
                 int word_bits) {
  const auto merit = [&](const Cover& c) {
    return std::tuple(std::popcount(c.mask), c.shuffle < shuffles.size(), -c.new_bytes,
                      -std::abs(c.distance));
  };
  std::optional<Cover> best;
  for (std::size_t shuffle = 0; shuffle <= shuffles.size(); ++shuffle) {
    for (int byte = 0; byte < word_bits / 8; ++byte) {
      const Cover next =
          cover(moves, shuffle, shuffle < shuffles.size() ? shuffles[shuffle] : kUnused,
                8 * byte + moves[0].from % 8 - moves[0].to, word_bits);
      if ((next.mask >> moves[0].to & 1) != 0 && (!best || merit(next) > merit(*best))) best = next;
    }
  }
  return best.value_or(Cover{});
}

// Moves `from` into the words that `into` does not serve, if it needs no others.
bool absorb(WordTerm& into, const WordTerm& from) {
  if (into.window != from.window || into.shifts_left != from.shifts_left) return false;
  const std::size_t words = into.masks.size();
  for (std::size_t word = 0; word < words; ++word) {
    if (into.masks[word] != 0 && from.masks[word] != 0) return false;
  }
  const std::size_t word_bytes = into.bytes.size() / words;
  for (std::size_t word = 0; word < words; ++word) {
    if (from.masks[word] == 0) continue;
    into.masks[word] = from.masks[word];
    into.shifts[word] = from.shifts[word];
    std::copy_n(&from.bytes[word * word_bytes], word_bytes, &into.bytes[word * word_bytes]);
  }
  return true;
}

// Words are planned one by one. The k-th shift in one direction of the n-th shuffle of a window is
// then one term for all of them, since vector units shift each word by its own count.
std::vector<WordTerm> plan_terms(const std::vector<std::vector<Move>>& words, int word_bits) {
  const std::size_t word_bytes = word_bits / 8;
  using Source = std::pair<int, int>;  // A window and a plane.
  using Key = std::tuple<Source, std::size_t, bool, int>;
  std::map<Key, WordTerm> terms;
  std::map<std::pair<Source, std::size_t>, std::vector<int>> all_bytes;
  for (std::size_t word = 0; word < words.size(); ++word) {
    std::map<Source, std::vector<Shuffle>> shuffles;
    std::map<std::tuple<Source, std::size_t, bool>, int> uses;
    for (std::vector<Move> moves = words[word]; !moves.empty();) {
      const Source source(moves[0].window, moves[0].plane);
      std::vector<Shuffle>& in_use = shuffles[source];
      const Cover next = best_cover(moves, in_use, word_bits);
      in_use.resize(std::max(in_use.size(), next.shuffle + 1));
      in_use[next.shuffle] = next.bytes;
      std::vector<int>& bytes = all_bytes[{source, next.shuffle}];
      bytes.resize(word_bytes * words.size(), -1);
      std::copy_n(next.bytes.begin(), word_bytes, &bytes[word_bytes * word]);

      // No shift at all goes with those that serve the same end of the word.
      const bool left =
          next.distance < 0 || (next.distance == 0 && word_bits == 16 && next.mask > 0xff);
      WordTerm& term = terms[{source, next.shuffle, left, uses[{source, next.shuffle, left}]++}];
      term.window = source.first;
      term.shifts_left = left;
      term.shifts.resize(words.size(), std::abs(next.distance));
      term.masks.resize(words.size());
      term.shifts[word] = std::abs(next.distance);
      term.masks[word] = next.mask;
      std::erase_if(moves, [&](const Move& move) { return (next.mask >> move.to & 1) != 0; });
    }
  }
  std::vector<WordTerm> result;
  for (auto& [key, term] : terms) {
    term.bytes = all_bytes[{std::get<0>(key), std::get<1>(key)}];
    const auto absorbs = [&next = term](WordTerm& earlier) { return absorb(earlier, next); };
    if (std::none_of(result.begin(), result.end(), absorbs)) result.push_back(std::move(term));
  }
  return result;
}

WordPlan plan_for(const std::vector<Bits>& lanes, DType carrier, DType word, bool reversed,
                  bool by_planes) {
  const std::size_t lane_bits = std::size_t{8} * size_of(carrier);
  const int word_bits = 8 * size_of(word);
  WordPlan plan{carrier, word, reversed};
  plan.ones.resize((lanes.size() * lane_bits + word_bits - 1) / word_bits);
  std::vector<std::vector<Move>> words(plan.ones.size());
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    int plane = 0;  // Where the run of neighbouring bits starts.
    for (std::size_t i = 0; i < std::min(lane_bits, lanes[lane].size()); ++i) {
      const Bit bit = lanes[lane][i];
      if (by_planes && i > 0 && bit.position != lanes[lane][i - 1].position + 1)
        plane = static_cast<int>(i);
      const std::size_t place = lane * lane_bits + i;
      const auto to = static_cast<int>(place % word_bits);
      if (bit.is_one()) plan.ones[place / word_bits] |= 1U << to;
      if (bit.is_loaded())
        words[place / word_bits].push_back(
            {to, bit.window, bit.position ^ (reversed ? 31 : 0), plane});
    }
  }
  plan.terms = plan_terms(words, word_bits);
  return plan;
}

// What picking the bytes from memory costs, beyond a shuffle for each choice of them.
int extra_loads(const WordPlan& plan) {
  std::set<std::pair<int, std::vector<int>>> choices;
  for (const WordTerm& term : plan.terms) choices.emplace(term.window, term.bytes);
  int count = 0;
  for (const auto& [window, bytes] : choices) {
    const BytePicks picks = pick_blocks(bytes, 0, std::numeric_limits<std::int16_t>::max());
    const int loads = static_cast<int>(std::set(picks.starts.begin(), picks.starts.end()).size());
    const bool crosses_blocks =
        picks.size * picks.starts.size() > std::max<std::size_t>(bytes.size(), 16);
    count += loads - 1 - (picks.are_in_place() ? 1 : 0) + (crosses_blocks ? 2 * loads : 0);
  }
  return count;
}

}  // namespace

int WordPlan::operations() const {
  std::set<std::pair<int, std::vector<int>>> shuffles;
  int count = (reversed ? 3 : 0) - 1;
  for (const WordTerm& term : terms) {
    shuffles.emplace(term.window, term.bytes);
    const auto [least, most] = std::minmax_element(term.shifts.begin(), term.shifts.end());
    const bool takes_two = word == DType::UInt16 && !term.shifts_left && *least != *most;
    count += 2 + (*most == 0 ? 0 : takes_two ? 2 : 1);
  }
  return count + static_cast<int>(shuffles.size());
}

std::optional<WordPlan> plan_words(const std::vector<Bits>& lanes, DType dtype,
                                   const Target& target, bool picks) {
  std::size_t width = 8;
  for (const Bits& bits : lanes) {
    for (std::size_t i = 0; i < bits.size(); ++i) {
      if (bits[i].is_unknown()) return std::nullopt;
      if (!bits[i].is_zero()) width = std::max(width, std::bit_ceil(i + 1));
    }
  }
  if (lanes.empty() || lanes.size() * width > 8 * kMostBytes) return std::nullopt;

  // A vector unit's shuffle can widen the lanes for nothing, if they are to become floats.
  const bool widens =
      !target.is_cuda() && dtype == DType::Float32 && 4 * lanes.size() <= kMostBytes;
  const DType carrier = widens ? DType::Int32 : unsigned_of_size(static_cast<int>(width / 8));
  const auto cost = [&](const WordPlan& plan) {
    return plan.operations() + (picks ? extra_loads(plan) : 0);
  };
  std::optional<WordPlan> best;
  for (const DType word : {DType::UInt32, DType::UInt16}) {
    if (word == DType::UInt16 && (target.is_cuda() || size_of(carrier) > 2)) continue;
    for (const bool other_way : {false, true}) {
      WordPlan plan = plan_for(lanes, carrier, word, other_way && !picks, other_way && picks);
      if (plan.terms.empty()) return std::nullopt;
      if (!best || cost(plan) < cost(*best)) best = std::move(plan);
    }
  }
  return best;
}

}  // namespace ks
