#pragma once

// Brings a thread's codes from the words in which they are stored into registers, two to each. It
// follows every bit to its source, and so knows no format.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/schedules/products/pair_format.h"
#include "codegen/schedules/products/warp_tile.h"

namespace ks {

// The codes at positions p and p + distance share a register.
struct Pairing {
  int distance = 1;
  bool swapped = false;  // The later is the low field of a table's index.

  int first_of(int pair) const { return pair / distance * 2 * distance + pair % distance; }
};

class CodePairs {
 public:
  // Changes the layout for a thread's own column, which is 0 across K.
  using Relocation = std::function<Layout(Layout, int own)>;

  // Nothing, unless each bit of each code is a stored bit at a fixed place.
  static std::optional<CodePairs> trace(const WarpTile& tile, const Kernel& scope,
                                        const PairFormat& format, const Relocation& relocated);

  // The one that takes the fewest instructions, within groups of so many codes.
  Pairing best_pairing(int group) const;
  Code loads(KernelWriter& writer) const;
  // An expression for two weights. The statements that it needs are added to statements().
  std::string weights(int own, int pair, const Pairing& pairing, const std::string& group);
  Code statements() { return std::exchange(code_, {}); }

 private:
  struct Word {
    int buffer;
    Expr base;
    std::int64_t byte;  // From there.
    friend bool operator==(const Word&, const Word&) = default;
  };
  struct Source {
    int word, bit;
  };
  struct Move {
    Source from;
    int to;
  };
  struct Term;

  CodePairs(const WarpTile& tile, const PairFormat& format);
  bool trace_packet(const Kernel& scope, const Layout& layout, int first, int stride);
  std::string gather(const std::vector<Move>& moves, std::string into);
  std::string aligned(const Term& term);
  std::string let(const std::string& expression);

  PairFormat format_;
  int step_;
  std::vector<Word> words_;
  std::vector<std::vector<Source>> codes_;  // By column and position.
  std::map<std::string, std::string> names_;
  Code code_;
};

}  // namespace ks
