#include "codegen/schedules/products/boxes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <numeric>
#include <set>

#include "codegen/render/functor_writer.h"

namespace ks {
namespace {

constexpr int kBankBytes = 4;
constexpr int kBytesOfAllBanks = 128;

using Addresses = std::array<int, kWarp>;  // Negative for a lane that takes no part.

// Extra passes, for accesses of so many bytes. Wide ones are served a part of the warp at a time.
int bank_conflicts(const Addresses& addresses, int bytes) {
  const int width = std::max(bytes, kBankBytes);
  const int together = kBytesOfAllBanks / width;
  int conflicts = 0;
  for (int first = 0; first < kWarp; first += together) {
    for (int lane = first; lane < first + together; ++lane) {
      const auto collides = [&, own = addresses[lane] / width](int other) {
        return other >= 0 && other / width != own && (other / width - own) % together == 0;
      };
      conflicts +=
          addresses[lane] >= 0 && std::any_of(&addresses[first], &addresses[lane], collides);
    }
  }
  return conflicts;
}

std::int64_t value_for(int thread, const Expr& index, const DimValues& sizes) {
  return index.evaluate([&](const Atom& variable) -> std::int64_t {
    if (variable.kind == AtomKind::Dim) return sizes[variable.id];
    if (variable.kind != AtomKind::Loop) return 0;
    return variable.id == kRank ? thread % kRanks : variable.id == kMember ? thread / kRanks : 0;
  });
}

// The templates' Strides, from the first element of any strip.
std::string strides_of(const Expr& first) {
  constexpr std::int64_t kLongestStride = 1 << 20;  // So that an instruction holds any offset.
  const Expr home = with_loop(with_loop(first, kOwner, 0), kStrip, 0);
  Expr rest = first - home;
  std::vector<std::int64_t> strides;
  for (const int loop : {kOwner, kStrip}) {
    const auto is_its_term = [&](const Term& term) {
      const Atom& atom = *term.factors[0];
      return term.factors.size() == 1 && atom.kind == AtomKind::Loop && atom.id == loop;
    };
    const auto term = std::ranges::find_if(rest.terms(), is_its_term);
    const bool is_found =
        term != rest.terms().end() && term->coefficient > 0 && term->coefficient < kLongestStride;
    strides.push_back(is_found ? term->coefficient : 0);
    if (is_found) rest = rest - Expr::sum({*term});
  }
  return rest == 0 ? fmt::format("Strides<{}, {}>{{}}", strides[0], strides[1])
                   : "UnknownStrides{}";
}

}  // namespace

Boxes::Boxes(const WarpTile& tile, const std::vector<Strips>& all, const DimValues& sizes,
             int warps, int stretch)
    : tile_(tile), sizes_(sizes), warps_(warps) {
  for (const Strips& strips : all) {
    const bool of_stretch = strips.growth > 0;
    const int more =
        strips.growth * (stretch - 1) * (tile.round() / tile.unit) * strips.element_bytes;
    Box box{.strips = strips,
            .owners = strips.owners * (of_stretch ? warps : 1),
            .chunks =
                (strips.bytes() + more - strips.alignment - 1 + 2 * kWidestAccess) / kWidestAccess};
    avoid_bank_conflicts(box);
    int& bytes = of_stretch ? stretch_bytes_ : stage_bytes_;
    box.place = std::exchange(bytes, bytes + box.owners * strips.each * box.pitch);
    boxes_.push_back(std::move(box));
  }
}

// Tries each pitch, and each way of sharing out the copy, on the addresses of the first round.
void Boxes::avoid_bank_conflicts(Box& box) const {
  const Strips& strips = box.strips;
  const Index axes = (tile_.is_along_k() ? tile_.along_k(0, {0}) : tile_.across_k(0)).axes;
  std::vector<std::pair<Addresses, int>> reads;
  for (const Expr& offset : strips.offsets) {
    const Expr placed = at_index(offset, axes);
    const Expr within = within_strip(box, placed, strip_of(box, placed, 0));
    auto& [addresses, width] = reads.emplace_back(Addresses{}, strips.alignment);
    for (int thread = 0; thread < kWarp; ++thread) {
      addresses[thread] =
          static_cast<int>(value_for(thread, within, sizes_)) * strips.element_bytes;
      width = std::gcd(width, addresses[thread] - addresses[0]);
    }
  }
  const auto cost = [&](int pitch, int lanes) {
    Addresses addresses;
    for (int thread = 0; thread < kWarp; ++thread) {
      const int chunk = thread % lanes;
      addresses[thread] = chunk < box.chunks ? thread / lanes * pitch + chunk * kWidestAccess : -1;
    }
    int wide = bank_conflicts(addresses, kWidestAccess);
    int narrow = 0;  // The compiler narrows a load of which little is used.
    for (const auto& [within, width] : reads) {
      for (int thread = 0; thread < kWarp; ++thread) {
        const int row = tile_.is_along_k() ? thread / kRanks : thread % strips.owners;
        addresses[thread] = within[thread] + row * pitch;
      }
      (strips.growth > 0 ? narrow : wide) += bank_conflicts(addresses, width);
      narrow += bank_conflicts(addresses, kBankBytes);
    }
    return strips.growth > 0 ? std::pair(wide + narrow, 0) : std::pair(wide, narrow);
  };

  // A word that is put together from narrower loads may reach just past the strip.
  const int shortest = (box.chunks + (strips.alignment < kBankBytes)) * kWidestAccess;
  const int fewest = std::min<int>(static_cast<int>(std::bit_ceil<unsigned>(box.chunks)), kWarp);
  std::pair least(INT_MAX, 0);
  for (int lanes = fewest; lanes <= std::max(fewest, kBytesOfAllBanks / kWidestAccess);
       lanes *= 2) {
    for (int pitch = shortest; pitch < shortest + kBytesOfAllBanks; pitch += kWidestAccess) {
      const std::pair next = cost(pitch, lanes);
      // More lanes make more copies, which only a real conflict is worth.
      if (lanes > fewest ? next.first >= least.first : next >= least) continue;
      least = next;
      box.pitch = pitch;
      box.lanes = lanes;
    }
  }
}

Expr Boxes::owner(const Box& box) const {
  if (!tile_.is_along_k()) return box.owners == 1 ? Expr(0) : rank_variable();
  const Expr warp = Expr::variable(AtomKind::Loop, kWarpNumber, warps_);
  return box.strips.growth > 0 ? warp * kMembers + member_variable() : member_variable();
}

int Boxes::strip_of(const Box& box, const Expr& offset, int own) const {
  if (tile_.is_along_k()) return own;
  const std::int64_t distance = value_for(0, box.strips.distance, sizes_);
  const std::int64_t moved = value_for(0, offset - box.strips.first, sizes_);
  return distance == 0 ? 0 : static_cast<int>(moved / distance);
}

// A copy starts at the chunk that holds the strip's first element.
Expr Boxes::within_strip(const Box& box, const Expr& offset, int strip) const {
  const Strips& strips = box.strips;
  Expr first =
      strips.first_of(tile_, tile_.is_along_k() ? member_variable() : rank_variable(), strip);
  if (strips.growth > 0)
    first = with_loop(first, kPacket, Expr::variable(AtomKind::Loop, kOrigin, tile_.shape.size_k));
  const int aligned = strips.alignment / strips.element_bytes;
  return offset - first +
         mod(floor_div(first, aligned), kWidestAccess / strips.alignment) * aligned;
}

Layout Boxes::relocated(Layout layout, int own) const {
  layout.relocate = [this, own](int buffer, const Expr& offset) {
    const auto box =
        std::ranges::find(boxes_, buffer, [](const Box& each) { return each.strips.buffer; });
    if (box == boxes_.end()) return offset;
    const int strip = strip_of(*box, offset, own);
    return (owner(*box) + strip * box->owners) * (box->pitch / box->strips.element_bytes) +
           within_strip(*box, offset, strip);
  };
  return layout;
}

Code Boxes::copies(KernelWriter& writer, bool of_stretch) const {
  Code code;
  for (const auto& [strips, owners, chunks, lanes, pitch, place] : boxes_) {
    if (of_stretch != (strips.growth > 0)) continue;
    writer.alignment(strips.buffer, 0, kWidestAccess);
    const Expr first = strips.first_of(tile_, Expr::variable(AtomKind::Loop, kOwner, owners),
                                       Expr::variable(AtomKind::Loop, kStrip, strips.each));
    const bool is_whole =
        !of_stretch && strips.alignment == kWidestAccess && strips.bytes() % kWidestAccess == 0;
    const Expr& size = writer.kernel().buffers[strips.buffer].size;
    const bool is_ragged = !is_whole && mod(size * strips.element_bytes, kWidestAccess) != 0;
    code.line(
        fmt::format("copy(Box<{}, {}, {}, {}, {}, {}, {}, {}>{{}}, {}, b{}, {}, {}{}, [&](int "
                    "owner, int strip) "
                    "KS_LAMBDA {{ return Index({}); }});",
                    place, pitch, owners, strips.each, chunks, lanes, is_whole, is_ragged,
                    strides_of(first), strips.buffer, writer.print(size), strips.length,
                    of_stretch ? fmt::format(" + {} * units", strips.growth) : "",
                    writer.print(first, loop_variable)));
  }
  return code;
}

Code Boxes::views(KernelWriter& writer) const {
  Code code;
  std::set<int> staged;
  for (const Box& box : boxes_) {
    const int buffer = box.strips.buffer;
    staged.insert(buffer);
    code.line(fmt::format("const auto* const b{} = reinterpret_cast<const {}*>({} + {});", buffer,
                          name_of(writer.kernel().buffers[buffer].dtype),
                          box.strips.growth > 0 ? "stretch" : "stage", box.place));
  }
  writer.set_staged(staged);
  return code;
}

}  // namespace ks
