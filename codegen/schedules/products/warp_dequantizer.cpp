#include "codegen/schedules/products/warp_dequantizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "codegen/schedules/products/normal_form.h"

namespace ks {
namespace {

constexpr int kSectorBytes = 32;
constexpr int kPiece = 8;  // Weights of a column, for two mma instructions.
constexpr int kPlainLanes = 16;
constexpr int kMostRoundBytes = 12 << 10;

Kernel scope_of(const Kernel& kernel, const ValueDag& values, const std::vector<ValueId>& roots,
                const std::vector<int>& checks) {
  Kernel scope{.shape = kernel.shape, .buffers = kernel.buffers, .values = values};
  for (const ValueId root : roots) {
    if (root != kNoValue) scope.stores.push_back({.value = root});
  }
  for (const int check : checks) scope.checks.push_back(kernel.checks[check]);
  return scope;
}

// A thread's columns and step, best first.
std::vector<std::pair<int, int>> thread_tiles(const ProductShape& shape) {
  if (!shape.columns.along_k) return {{4, 64}, {4, 32}, {8, 32}};
  return {{4, 32}, {4, 64}, {2, 32}, {2, 64}, {2, 128}, {2, 256}};
}

// Whether its copies use nearly all of the sectors that they touch, and its stages are small.
bool copies_well(const WarpDequantizer& dequantizer) {
  const auto size = [](const Strips& strips) {
    return strips.bytes() * strips.each * strips.owners;
  };
  const int bytes = std::ranges::max(dequantizer.strips, {}, size).bytes();
  const int sectors = !dequantizer.tile.is_along_k() ? 1 : bytes % kSectorBytes == 0 ? 4 : 8;
  return bytes >= sectors * kSectorBytes &&
         (dequantizer.tile.own_columns == 2 || dequantizer.round_bytes() <= kMostRoundBytes / 2);
}

bool has_strips(const WarpDequantizer& dequantizer, const std::vector<ValueId>& roots) {
  const Kernel scope = scope_of(dequantizer.scope, dequantizer.scope.values, roots, {});
  return std::ranges::all_of(scope.accesses(), [&](const Access& access) {
    return access.load == kNoValue || scope.buffers[access.buffer].data ||
           std::ranges::count(dequantizer.strips, access.buffer, &Strips::buffer) > 0;
  });
}

std::optional<CodePairs> trace_codes(const WarpDequantizer& dequantizer,
                                     const CodePairs::Relocation& relocated) {
  const PairFormat& format = dequantizer.format.value();
  const Kernel scope = scope_of(dequantizer.scope, dequantizer.scope.values, {format.codes}, {});
  return CodePairs::trace(dequantizer.tile, scope, format, relocated);
}

// The first tile that copies well, or else the last that works.
std::optional<WarpDequantizer> choose_tile(const Problem& problem, const ProductShape& shape,
                                           WarpDequantizer dequantizer, Guards& guards) {
  const auto works = [](const WarpDequantizer& each) {
    const auto in_place = [](Layout layout, int) { return layout; };
    return !each.format || (has_strips(each, {each.format->codes}) && trace_codes(each, in_place));
  };
  std::vector<std::pair<WarpDequantizer, Guards>> others;
  for (const auto& [columns, step] : thread_tiles(shape)) {
    Guards tried = guards;
    const std::optional<WarpTile> tile = WarpTile::of(problem, shape, tried, columns, step);
    if (!tile) continue;
    dequantizer.tile = *tile;
    dequantizer.strips = find_strips(*tile, dequantizer.scope, problem.sizes, tried);
    if (dequantizer.round_bytes() == 0 || dequantizer.round_bytes() > kMostRoundBytes) continue;
    if (!copies_well(dequantizer)) {
      others.emplace_back(dequantizer, std::move(tried));
    } else if (works(dequantizer)) {
      guards = std::move(tried);
      return dequantizer;
    }
  }
  for (auto& [other, tried] : others | std::views::reverse) {
    if (!works(other)) continue;
    guards = std::move(tried);
    return std::move(other);
  }
  return std::nullopt;
}

// Names some values at one of a thread's weights. Their packets are written when first needed.
class ValuesOfAThread {
 public:
  // The values are the same for each `group` of positions. Any may be absent.
  ValuesOfAThread(KernelWriter& writer, ProductWriter& product, const WarpTile& tile,
                  const Boxes& boxes, std::vector<ValueId> ids, int group)
      : writer_(writer),
        product_(product),
        tile_(tile),
        boxes_(boxes),
        ids_(std::move(ids)),
        group_(group) {}

  // As a list of arguments.
  std::string at(int own, int position, Code& code) {
    std::vector<ValueId> present = ids_;
    std::erase(present, kNoValue);
    const int length = group_ == 1 ? kPlainLanes : tile_.step;
    const int first = position - position % (tile_.is_along_k() ? length : group_);
    std::string& name = names_[{tile_.is_along_k() ? own : 0, first}];
    if (name.empty() && !present.empty()) {
      std::vector<int> positions = positions_up_to(length, group_);
      for (int& each : positions) each += first;
      Layout layout = tile_.is_along_k() ? tile_.along_k(own, positions) : tile_.across_k(first);
      layout.is_per_group = group_ > 1;
      name = writer_.new_name();
      code.block(fmt::format("const auto {} = [&](auto at) KS_LAMBDA {{", name),
                 product_.statements(present, boxes_.relocated(layout, own),
                                     tile_.shape.columns.factor.checks, "together"),
                 fmt::format("}}(lanes_at<{}>(at));", layout.width));
    }
    const int lane = tile_.is_along_k() ? (position - first) / group_ : own;
    std::vector<std::string> list;
    for (int member = 0; const ValueId id : ids_)
      list.push_back(id == kNoValue ? "None{}"
                                    : fmt::format("lane({}.v{}, {})", name, member++, lane));
    return fmt::format("{}", fmt::join(list, ", "));
  }

 private:
  KernelWriter& writer_;
  ProductWriter& product_;
  const WarpTile& tile_;
  const Boxes& boxes_;
  std::vector<ValueId> ids_;
  int group_;
  std::map<std::pair<int, int>, std::string> names_;
};

// `pair(own, number)` gives two weights, and may first add statements.
void write_pieces(const WarpTile& tile, const std::function<std::string(int, int)>& pair,
                  Code& code) {
  for (int piece = 0; piece < tile.step / kPiece; ++piece) {
    for (int own = 0; own < tile.own_columns; own += 2) {
      std::array<std::vector<std::string>, 2> registers;
      for (int i = 0; i < kPiece; ++i)
        registers[i % 2].push_back(pair(own + i % 2, (piece * kPiece + i) / 2));
      code.line(fmt::format("sums.template add<{}, {}>({{{}}}, {{{}}});", piece, own,
                            fmt::join(registers[0], ", "), fmt::join(registers[1], ", ")));
    }
  }
}

}  // namespace

std::optional<WarpDequantizer> WarpDequantizer::plan(const Problem& problem, Guards& guards) {
  const Contraction& product = problem.kernel.product.value();
  ProductShape shape =
      product.rights[0].factor.packing ? ProductShape(problem) : gemv_shape(problem);
  shape.straighten(shape.columns);
  const Factor& matrix = shape.columns.factor;
  if (size_of(product.narrowest) != 2 || shape.accumulator != DType::Float32 ||
      !matrix.dequantized || shape.columns.axes.empty()) {
    return std::nullopt;
  }
  shape.columns.along_k &= !matrix.packing;
  ValueDag values = problem.kernel.values;
  if (const std::optional<PairFormat> format = PairFormat::of(values, shape, product.narrowest)) {
    std::vector<ValueId> roots = format->shared;
    roots.push_back(format->codes);
    WarpDequantizer in_pairs{
        {shape}, scope_of(problem.kernel, values, roots, {}), kNoValue, format};
    if (auto chosen = choose_tile(problem, shape, std::move(in_pairs), guards)) return chosen;
  }
  const ValueId weight = values.convert(
      Op::Cast, normal_form(values, problem.kernel.buffers, matrix.value), DType::Float32);
  return choose_tile(problem, shape,
                     {{shape}, scope_of(problem.kernel, values, {weight}, matrix.checks), weight},
                     guards);
}

int WarpDequantizer::round_bytes() const {
  int bytes = 0;
  for (const Strips& each : strips)
    bytes += each.growth > 0 ? 0 : each.bytes() * each.each * each.owners;
  return bytes;
}

Pairing WarpDequantizer::write(KernelWriter& writer, ProductWriter& product,
                               const Boxes& boxes) const {
  Code code;
  code.append(boxes.views(writer));
  Pairing pairing;
  if (format) {
    CodePairs pairs = trace_codes(*this, [&](Layout layout, int own) {
                        return boxes.relocated(std::move(layout), own);
                      }).value();
    const auto size = static_cast<int>(std::gcd(format->group, std::gcd(tile.unit, tile.step)));
    pairing = pairs.best_pairing(size);
    code.append(pairs.loads(writer));
    ValuesOfAThread values(writer, product, tile, boxes, format->shared, size);
    std::map<std::pair<int, int>, std::string> groups;
    const auto pair = [&](int own, int number) {
      const int position = pairing.first_of(number);
      std::string& group = groups[{own, position / size}];
      if (group.empty()) {
        const std::string shared = values.at(own, position, code);
        code.line(fmt::format("const auto {} = pairs.{}({});", group = writer.new_name(),
                              format->is_centred ? "centred_group" : "group", shared));
      }
      std::string weights = pairs.weights(own, number, pairing, group);
      code.append(pairs.statements());
      return weights;
    };
    write_pieces(tile, pair, code);
  } else {
    ValuesOfAThread values(writer, product, tile, boxes, {weight}, 1);
    const auto pair = [&](int own, int number) {
      const std::string low = values.at(own, 2 * number, code);
      return fmt::format("pairs.of({}, {})", low, values.at(own, 2 * number + 1, code));
    };
    write_pieces(tile, pair, code);
  }
  writer.set_staged({});
  product.define("dequantize",
                 "auto at, int rank, int member, int warp, Index origin, const char* stage, "
                 "const char* stretch, const auto& pairs, auto& sums",
                 code);
  return pairing;
}

}  // namespace ks
