#include "codegen/schedules/products/code_pairs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "codegen/render/bit_provenance.h"
#include "codegen/render/functor_writer.h"

namespace ks {
namespace {

constexpr int kWordBytes = 4;
constexpr int kFarthestPair = 16;

}  // namespace

// Bits that one permutation of two words' bytes, one shift and one mask put in place.
struct CodePairs::Term {
  struct Byte {
    int word = -1, number = 0;
    friend bool operator==(const Byte&, const Byte&) = default;
  };

  bool take(const Move& move) {
    const int place = move.to + shift;
    if (place < 0 || place >= 8 * kWordBytes || place % 8 != move.from.bit % 8) return false;
    const Byte wanted{move.from.word, move.from.bit / 8};
    const bool is_new_word = std::ranges::count(words, wanted.word) == 0;
    if ((bytes[place / 8].word >= 0 && bytes[place / 8] != wanted) ||
        (is_new_word && words.size() == 2)) {
      return false;
    }
    if (is_new_word) words.push_back(wanted.word);
    bytes[place / 8] = wanted;
    mask |= 1U << move.to;
    return true;
  }

  // How far down all its bytes move, if a shift can do without the permutation.
  std::optional<int> displacement() const {
    std::set<int> distances;
    for (int place = 0; place < kWordBytes; ++place) {
      if (bytes[place].word >= 0) distances.insert(bytes[place].number - place);
    }
    if (words.size() > 1 || distances.size() > 1) return std::nullopt;
    return *distances.begin();
  }

  int shift = 0;  // To the right.
  std::array<Byte, kWordBytes> bytes{};
  std::vector<int> words;
  std::uint32_t mask = 0;
};

CodePairs::CodePairs(const WarpTile& tile, const PairFormat& format)
    : format_(format), step_(tile.step), codes_(tile.own_columns * step_) {}

std::optional<CodePairs> CodePairs::trace(const WarpTile& tile, const Kernel& scope,
                                          const PairFormat& format, const Relocation& relocated) {
  CodePairs pairs(tile, format);
  for (int i = 0; i < (tile.is_along_k() ? tile.own_columns : tile.step); ++i) {
    const bool is_known =
        tile.is_along_k()
            ? pairs.trace_packet(scope, relocated(tile.along_k(i, positions_up_to(tile.step)), i),
                                 i * tile.step, 1)
            : pairs.trace_packet(scope, relocated(tile.across_k(i), 0), i, tile.step);
    if (!is_known) return std::nullopt;
  }
  return pairs;
}

bool CodePairs::trace_packet(const Kernel& scope, const Layout& layout, int first, int stride) {
  const LaneFacts facts(scope, layout);
  BitProvenance provenance(facts);
  const std::vector<Bits>& lanes = provenance[format_.codes].lanes;
  if (lanes.empty()) return false;
  for (int lane = 0; lane < layout.width; ++lane) {
    for (const Bit bit : std::span(lanes[lane]).first(format_.bits)) {
      if (!bit.is_loaded() || facts.window(bit.window).mask != kNoValue) return false;
      const Window& window = facts.window(bit.window);
      const std::int64_t place =
          8 * window.first * size_of(scope.buffers[window.buffer].dtype) + bit.position;
      const Word word{window.buffer, window.base, (place >> 3) & -kWordBytes};
      const auto number = std::ranges::find(words_, word) - words_.begin();
      if (number == std::ssize(words_)) words_.push_back(word);
      codes_[first + lane * stride].push_back(
          {static_cast<int>(number), static_cast<int>(place & (8 * kWordBytes - 1))});
    }
  }
  return true;
}

Pairing CodePairs::best_pairing(int group) const {
  Pairing best;
  std::size_t fewest = SIZE_MAX;
  for (int distance = 1; distance < group && distance <= kFarthestPair; distance *= 2) {
    for (const bool swapped : {false, true}) {
      if (swapped && !format_.has_table()) continue;
      CodePairs trial = *this;
      for (int pair = 0; pair < std::ssize(codes_) / 2; ++pair)
        trial.weights(2 * pair / step_, pair % (step_ / 2), {distance, swapped}, "");
      if (trial.names_.size() >= fewest) continue;
      fewest = trial.names_.size();
      best = {distance, swapped};
    }
  }
  return best;
}

Code CodePairs::loads(KernelWriter& writer) const {
  Code code;
  std::map<std::string, std::string> pieces;
  for (int number = 0; const auto& [buffer, base, byte] : words_) {
    const int size = writer.alignment(buffer, base, kWidestAccess);
    const std::int64_t first = byte & -std::max(size, kWordBytes);
    std::vector<std::int64_t> starts;
    for (int at = 0; at < kWordBytes; at += size) starts.push_back(first + at);
    writer.note_read(buffer, kWidestAccess / size_of(writer.kernel().buffers[buffer].dtype));
    const std::string read =
        fmt::format("bitcast<uint32>(read_shared_pieces<{}, {}>(b{} + ({})))", size,
                    fmt::join(starts, ", "), buffer, writer.print(base, loop_variable));
    std::string& name = pieces[read];
    if (name.empty()) code.line(fmt::format("const auto {} = {};", name = writer.new_name(), read));
    code.line(fmt::format("const uint32 w{} = {}.regs[{}];", number++, name,
                          (byte - first) / kWordBytes));
  }
  return code;
}

std::string CodePairs::weights(int own, int pair, const Pairing& pairing,
                               const std::string& group) {
  const int position = own * step_ + pairing.first_of(pair);
  const std::vector<Source>& low = codes_[position + (pairing.swapped ? pairing.distance : 0)];
  const std::vector<Source>& high = codes_[position + (pairing.swapped ? 0 : pairing.distance)];
  // A field that fits in the mantissa where it lies needs no shift.
  const bool stays = !format_.has_table() && low[0].bit % 8 + format_.bits <= format_.mantissa_bits;
  const int shift = stays ? low[0].bit % 8 : 0;
  std::vector<Move> moves;
  for (int bit = 0; bit < format_.bits; ++bit) {
    moves.push_back({low[bit], shift + bit});
    moves.push_back({high[bit], (format_.has_table() ? format_.bits : 16 + shift) + bit});
  }
  if (format_.has_table())
    return fmt::format("pairs.from_table({}, {})", gather(moves, "0"), group);
  return fmt::format("pairs.template from_fields<{}>({}, {})", shift,
                     gather(moves, fmt::format("pairs.template blank<{}>()", shift)), group);
}

std::string CodePairs::gather(const std::vector<Move>& moves, std::string into) {
  std::vector<Term> terms;
  for (const Move& move : moves) {
    if (std::ranges::any_of(terms, [&](Term& term) { return term.take(move); })) continue;
    const int shift = (move.from.bit - move.to) & 7;
    terms.emplace_back().shift = move.to + shift < 8 * kWordBytes ? shift : shift - 8;
    terms.back().take(move);
  }
  if (const Term& only = terms[0]; into == "0" && only.mask == 0xff && only.shift == 0)
    return let(
        fmt::format("__byte_perm(w{}, 0, {:#x})", only.words[0], 0x4440 + only.bytes[0].number));
  for (const Term& term : terms)
    into = let(fmt::format("insert_bits<{:#x}>({}, {})", term.mask, into, aligned(term)));
  return into;
}

std::string CodePairs::aligned(const Term& term) {
  std::string word = fmt::format("w{}", term.words.front());
  const std::optional<int> displacement = term.displacement();
  if (!displacement) {
    int selector = 0;
    for (int place = 0; place < kWordBytes; ++place) {
      const Term::Byte& byte = term.bytes[place];
      selector |= (byte.number + (byte.word == term.words.front() ? 0 : kWordBytes)) << 4 * place;
    }
    word = let(fmt::format("__byte_perm({}, w{}, {:#x})", word, term.words.back(), selector));
  }
  const int shift = term.shift + 8 * displacement.value_or(0);
  return shift == 0 ? word
                    : let(fmt::format("{} {} {}", word, shift > 0 ? ">>" : "<<", std::abs(shift)));
}

std::string CodePairs::let(const std::string& expression) {
  std::string& name = names_[expression];
  if (name.empty()) {
    name = fmt::format("p{}", names_.size());
    code_.line(fmt::format("const uint32 {} = {};", name, expression));
  }
  return name;
}

}  // namespace ks
