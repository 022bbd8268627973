#include "codegen/render/word_plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <tuple>

namespace ks {
namespace {

constexpr std::size_t kMostBytes = 128;

// A bit that a word needs.
struct Move {
  int to = 0;
  int window = 0;
  int from = 0;
};

// Four of a window's bytes, side by side in a word.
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

Cover cover(const std::vector<Move>& moves, std::size_t shuffle, Shuffle bytes, int distance) {
  Cover result{shuffle, distance, bytes};
  for (const Move& move : moves) {
    const int place = move.to + distance;
    if (move.window != moves[0].window || place < 0 || place >= 32 || place % 8 != move.from % 8)
      continue;
    int& byte = result.bytes[place / 8];
    if (byte >= 0 && byte != move.from / 8) continue;
    result.new_bytes += byte < 0 ? 1 : 0;
    byte = move.from / 8;
    result.mask |= 1U << move.to;
  }
  return result;
}

// The shift that makes the first move and most others, from a shuffle already in use if it can.
Cover best_cover(const std::vector<Move>& moves, const std::vector<Shuffle>& shuffles) {
  const auto merit = [&](const Cover& c) {
    return std::tuple(std::popcount(c.mask), c.shuffle < shuffles.size(), -c.new_bytes,
                      -std::abs(c.distance));
  };
  std::optional<Cover> best;
  for (std::size_t shuffle = 0; shuffle <= shuffles.size(); ++shuffle) {
    for (int byte = 0; byte < 4; ++byte) {
      const Cover next =
          cover(moves, shuffle, shuffle < shuffles.size() ? shuffles[shuffle] : kUnused,
                8 * byte + moves[0].from % 8 - moves[0].to);
      if ((next.mask >> moves[0].to & 1) != 0 && (!best || merit(next) > merit(*best))) best = next;
    }
  }
  return best.value_or(Cover{});
}

// Words are planned one by one. The k-th shift in one direction of the n-th shuffle of a window is
// then one term for all of them, since vector units shift each word by its own count.
std::vector<WordTerm> plan_terms(const std::vector<std::vector<Move>>& words) {
  using Key = std::tuple<int, std::size_t, bool, int>;
  std::map<Key, WordTerm> terms;
  std::map<std::pair<int, std::size_t>, std::vector<int>> all_bytes;
  for (std::size_t word = 0; word < words.size(); ++word) {
    std::map<int, std::vector<Shuffle>> shuffles;
    std::map<std::tuple<int, std::size_t, bool>, int> uses;
    for (std::vector<Move> moves = words[word]; !moves.empty();) {
      const int window = moves[0].window;
      std::vector<Shuffle>& in_use = shuffles[window];
      const Cover next = best_cover(moves, in_use);
      in_use.resize(std::max(in_use.size(), next.shuffle + 1));
      in_use[next.shuffle] = next.bytes;
      std::vector<int>& bytes = all_bytes[{window, next.shuffle}];
      bytes.resize(4 * words.size(), -1);
      std::copy(next.bytes.begin(), next.bytes.end(), &bytes[4 * word]);

      const bool left = next.distance < 0;
      WordTerm& term = terms[{window, next.shuffle, left, uses[{window, next.shuffle, left}]++}];
      term.window = window;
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
    term.bytes = all_bytes[{term.window, std::get<1>(key)}];
    result.push_back(std::move(term));
  }
  return result;
}

}  // namespace

int WordPlan::operations() const {
  std::set<std::pair<int, std::vector<int>>> shuffles;
  for (const WordTerm& term : terms) shuffles.emplace(term.window, term.bytes);
  return static_cast<int>(shuffles.size() + 3 * terms.size()) + (reversed ? 3 : 0) - 1;
}

std::optional<WordPlan> plan_words(const std::vector<Bits>& lanes) {
  std::size_t width = 8;
  for (const Bits& bits : lanes) {
    for (std::size_t i = 0; i < bits.size(); ++i) {
      if (bits[i].is_unknown()) return std::nullopt;
      if (!bits[i].is_zero()) width = std::max(width, std::bit_ceil(i + 1));
    }
  }
  if (lanes.empty() || lanes.size() * width > 8 * kMostBytes) return std::nullopt;

  WordPlan plan{.carrier = unsigned_of_size(static_cast<int>(width / 8))};
  plan.ones.resize((lanes.size() * width + 31) / 32);
  std::vector<std::vector<Move>> words(plan.ones.size());
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    for (std::size_t i = 0; i < std::min(width, lanes[lane].size()); ++i) {
      const Bit bit = lanes[lane][i];
      const std::size_t place = lane * width + i;
      if (bit.is_one()) plan.ones[place / 32] |= 1U << place % 32;
      if (bit.is_loaded())
        words[place / 32].push_back({static_cast<int>(place % 32), bit.window, bit.position});
    }
  }
  plan.terms = plan_terms(words);
  if (plan.terms.empty()) return std::nullopt;

  WordPlan reversed = plan;
  reversed.reversed = true;
  for (std::vector<Move>& moves : words) {
    for (Move& move : moves) move.from ^= 31;
  }
  reversed.terms = plan_terms(words);
  return reversed.operations() < plan.operations() ? reversed : plan;
}

}  // namespace ks
