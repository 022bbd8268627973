// Which of a step's codes go into which packet.

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "codegen/render/bit_provenance.h"
#include "codegen/schedules/products/code_tile.h"

namespace ks {
namespace {

constexpr int kBlockBytes = 16;  // A vector unit shuffles within these.
constexpr int kFarApart = 1 << 16;

// Where the lowest bit of a code is stored. Codes with equal `field` need the same shift.
struct Place {
  int position = -1;
  int group = 0;
  int field = 0;
  int byte = 0;
};

using Places = std::vector<Place>;

std::optional<Bit> first_loaded_bit(const LaneFacts& facts, BitProvenance& provenance, ValueId id,
                                    int lane, std::vector<bool>& seen) {
  if (facts[id].uniform || seen[id]) return std::nullopt;
  seen[id] = true;
  if (const std::vector<Bits>& lanes = provenance[id].lanes; !lanes.empty()) {
    const auto loaded = std::ranges::find_if(lanes[lane], &Bit::is_loaded);
    if (loaded != lanes[lane].end()) return *loaded;
  }
  const Value& value = facts.kernel().values[id];
  std::span<const ValueId> operands = value.operands;
  if (value.op == Op::Where && facts[operands[0]].is_constant())
    operands = operands.subspan(facts.may_be_true(operands[0], lane) ? 1 : 2, 1);
  for (const ValueId operand : operands) {
    if (const auto bit = first_loaded_bit(facts, provenance, operand, lane, seen)) return bit;
  }
  return std::nullopt;
}

Places locate_codes(const CodeTile& tile) {
  const Kernel kernel = tile.scope({tile.matrix.codes});
  const LaneFacts facts(kernel, tile.whole_step(0));
  BitProvenance provenance(facts);
  std::map<std::pair<int, int>, int> sharers;  // As digits in another base than 2 share their bits.
  Places codes;
  for (int position = 0; position < tile.step; ++position) {
    Place& code = codes.emplace_back(Place{position, position / tile.group, 0, position});
    std::vector<bool> seen(kernel.values.size());
    const auto bit = first_loaded_bit(facts, provenance, tile.matrix.codes, position, seen);
    if (!bit) continue;
    code.field = bit->position % 8 + 8 * sharers[{bit->window, bit->position}]++;
    code.byte = bit->window * kFarApart + bit->position / 8;
  }
  return codes;
}

std::vector<Places> cut(const Places& codes, std::size_t length) {
  std::vector<Places> pieces;
  for (std::size_t first = 0; first < codes.size(); first += length) {
    Places& piece =
        pieces.emplace_back(std::span(codes).subspan(first).begin(),
                            std::span(codes).first(std::min(first + length, codes.size())).end());
    piece.resize(length, {-1, piece.back().group, piece.back().field, piece.back().byte});
  }
  return pieces;
}

bool by_field(const Places& a, const Places& b) {
  return std::tuple(a[0].field, a[0].byte) < std::tuple(b[0].field, b[0].byte);
}

bool by_byte(const Places& a, const Places& b) {
  return std::tuple(a[0].byte, a[0].field) < std::tuple(b[0].byte, b[0].field);
}

// First the blocks that are one field of neighbouring bytes, and then the other words as they lie.
Places in_blocks(std::vector<Places> words) {
  std::ranges::sort(words, by_field);
  Places ordered;
  std::vector<Places> others;
  for (std::size_t i = 0; i < words.size();) {
    const bool starts_block = i + 4 <= words.size() &&
                              words[i + 3].back().field == words[i][0].field &&
                              words[i + 3].back().byte - words[i][0].byte < kBlockBytes;
    if (!starts_block) others.push_back(words[i++]);
    for (int word = 0; starts_block && word < 4; ++word, ++i)
      ordered.insert(ordered.end(), words[i].begin(), words[i].end());
  }
  std::ranges::sort(others, by_byte);
  for (const Places& word : others) ordered.insert(ordered.end(), word.begin(), word.end());
  return ordered;
}

}  // namespace

std::vector<CodePacket> CodeTile::packets() const {
  Places codes = locate_codes(*this);
  std::ranges::sort(
      codes, {}, [](const Place& code) { return std::tuple(code.group, code.field, code.byte); });
  std::vector<Places> pieces = cut(in_blocks(cut(codes, 4)), std::size_t{4} * lanes);
  // Packets that come from the same bytes follow each other, and often share their groups.
  std::ranges::stable_sort(pieces, by_byte);

  std::vector<CodePacket> result;
  for (const Places& piece : pieces) {
    CodePacket& packet = result.emplace_back();
    for (const Place& code : piece) {
      if (packet.positions.size() % 4 == 0) packet.groups.push_back(code.group);
      packet.positions.push_back(code.position);
    }
  }
  return result;
}

}  // namespace ks
