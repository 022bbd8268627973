#include "codegen/reference/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "codegen/ir/hash.h"
#include "codegen/reference/needs.h"
#include "codegen/reference/places.h"
#include "codegen/reference/strided.h"

namespace ks::reference {
namespace {

using Bounds = std::pair<double, double>;

// Small, so that no cast on the way makes a divisor zero, and quotients are not all zero.
constexpr Need kDivisor = {.low = -100, .high = 100, .nonzero = true};
constexpr Need kExponent = {.low = -8, .high = 3};
// Of a float that is read from integers' bits. Times two bytes of codes, a long sum fits float16.
constexpr Bounds kScales = {0x1p-7, 0x1p-3};
// Of a type with so few exponents that it holds codes more often than scales.
constexpr Bounds kSmallFloats = {0, 2};
constexpr double kLargestNeededReal = 1e6;

// SplitMix64. The standard library's distributions differ between machines.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t word() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  std::uint64_t up_to(std::uint64_t most) { return (__uint128_t{most} + 1) * word() >> 64; }
  double fraction() {
    return static_cast<double>(static_cast<std::int64_t>(word() >> 11)) * 0x1p-53;
  }

 private:
  std::uint64_t state_;
};

// The dtype's values within the bounds, or the nearest one if there are none.
Interval values_within(const Ranking& ranking, Bounds bounds) {
  const auto nearest = [&](double value) {
    value = std::clamp(value, ranking.real(ranking.lowest()), ranking.real(ranking.highest()));
    return ranking.rank(Scalar::from_real(ranking.dtype(), value).bits());
  };
  Interval values{.low = nearest(bounds.first), .high = nearest(bounds.second)};
  if (values.low < values.high && ranking.real(values.low) < bounds.first) ++values.low;
  if (values.low < values.high && ranking.real(values.high) > bounds.second) --values.high;
  return values;
}

void fill_integers(HostTensor& tensor, const std::optional<Bounds>& bounds, Random& random) {
  const Ranking ranking(tensor.dtype);
  const Interval values = bounds ? values_within(ranking, *bounds) : ranking.everything();
  const std::uint64_t span = static_cast<std::uint64_t>(values.high) - values.low;
  for (std::int64_t i = 0, count = tensor.size(); i < count; ++i) {
    store_bits(tensor.bytes.data(), ranking.bytes(), i,
               ranking.bits(static_cast<Rank>(values.low + random.up_to(span))));
  }
}

void fill_reals(HostTensor& tensor, Bounds bounds, Random& random) {
  const Ranking ranking(tensor.dtype);
  const Interval values = values_within(ranking, bounds);
  const double low = ranking.real(values.low);
  const double high = ranking.real(values.high);
  std::vector<double> chunk;
  for (std::int64_t done = 0; done < tensor.size(); done += std::ssize(chunk)) {
    chunk.resize(std::min<std::int64_t>(tensor.size() - done, 4096));
    for (double& value : chunk) {
      const double share = random.fraction();
      value = std::clamp(low * (1 - share) + high * share, low, high);
    }
    apply({Op::Cast,
           DType::Float64,
           tensor.dtype,
           {chunk.data()},
           &tensor.bytes[done * ranking.bytes()],
           std::ssize(chunk)});
  }
}

void mix_in_special_values(HostTensor& tensor, Random& random) {
  const Ranking ranking(tensor.dtype);
  std::vector<std::uint64_t> specials = {ranking.bits(ranking.lowest()),
                                         ranking.bits(ranking.highest())};
  for (const double value : {0.0, -0.0, 1.0, -1.0, 0.5, -1.5, 2.5, 100.0, -100.0}) {
    specials.push_back(Scalar::from_real(tensor.dtype, value).bits());
  }
  if (ranking.floating()) {
    specials.insert(specials.end(), {ranking.nan_bits(), ranking.bits(kPlusZero + 1),
                                     ranking.bits(ranking.highest() - 1)});
  }
  // A few NaNs hide a whole reduction, so some inputs get very few special values.
  constexpr std::array<std::uint64_t, 3> kMeanGaps = {4, 32, 512};
  const std::uint64_t gap = std::min<std::uint64_t>(kMeanGaps[random.up_to(2)], tensor.size());
  for (std::int64_t i = 0, count = tensor.size(); i < count; ++i) {
    if (random.up_to(gap) != 0) continue;
    store_bits(tensor.bytes.data(), ranking.bytes(), i,
               specials[random.up_to(specials.size() - 1)]);
  }
}

// Bits that meet the need: these, if they do already.
std::uint64_t mended(const Ranking& ranking, std::uint64_t bits, const Need& need, Random& random) {
  if (need.has_bounds() || need.nonzero) {
    const double value = Scalar::from_bits(ranking.dtype(), bits).real();
    const bool is_within = need.low <= value && value <= need.high;
    if (!ranking.floating() && need.low <= 0 && 0 < need.high && need.high < 1) {
      bits = random.fraction() < need.high / 4 ? 1 : 0;
    } else if (!is_within || (need.nonzero && value == 0)) {
      const double most = ranking.floating() ? kLargestNeededReal : HUGE_VAL;
      const Interval values =
          values_within(ranking, {std::max(need.low, -most), std::min(need.high, most)});
      const std::uint64_t span = static_cast<std::uint64_t>(values.high) - values.low;
      do {
        if (ranking.floating()) {
          const double real =
              std::lerp(ranking.real(values.low), ranking.real(values.high), random.fraction());
          bits = Scalar::from_real(ranking.dtype(), real).bits();
        } else {
          bits = ranking.bits(static_cast<Rank>(values.low + random.up_to(span)));
        }
      } while (need.nonzero && bits == 0 && span > 0);
    }
  }
  return (bits & ~need.mask) | need.bits;
}

Need modest_magnitude(DType dtype) {
  const bool is_small = Scalar::from_bits(dtype, 1).real() > 0x1p-12;
  const auto [least, beyond] = is_small ? kSmallFloats : kScales;
  Need need = block_within(Scalar::from_real(dtype, least).bits(),
                           Scalar::from_real(dtype, beyond).bits() - 1);
  const Scalar minus_one = Scalar::from_real(dtype, -1);
  if (minus_one.real() == -1) need.mask &= ~(minus_one.bits() ^ Scalar::from_real(dtype, 1).bits());
  return need;
}

// The floats that are read from integers' bits, where they are put to use. What a view leaves out
// may be codes.
std::set<NodeId> floats_from_bits(const Graph& graph) {
  std::vector<bool> is_raw;
  std::set<NodeId> used;
  for (const Node& node : graph.nodes) {
    const bool only_moves = node.kind == NodeKind::View || node.kind == NodeKind::Concat ||
                            (node.kind == NodeKind::Scatter && node.op == Op::Copy);
    bool raw = node.op == Op::Bitcast;
    for (const NodeId operand : node.operands) {
      if (!is_raw[operand] || node.op == Op::Bitcast) continue;
      raw = only_moves;
      if (!only_moves) used.insert(operand);
    }
    is_raw.push_back(raw && is_floating(node.dtype));
  }
  for (const Output& output : graph.outputs) {
    if (is_raw[output.node]) used.insert(output.node);
  }
  return used;
}

// The inputs' values, as they are changed to suit one kind of use after another.
class Data {
 public:
  Data(const Graph& graph, const DimValues& dims, std::vector<HostTensor>& tensors,
       std::uint64_t seed)
      : graph_(graph), dims_(dims), tensors_(tensors), random_(mix(seed, tensors.size())) {}

  void keep_shifts_short() {
    Needs needs = needs_of_inputs(kBits);
    for (const Node& node : graph_.nodes) {
      if (node.op != Op::ShiftLeft && node.op != Op::ShiftRight) continue;
      needs.add(node.operands[1], {0, 8.0 * size_of(node.dtype) - 1});
    }
    meet(needs);
  }

  void keep_scales_modest() {
    Needs needs = needs_of_inputs(kInteger);
    for (const NodeId id : floats_from_bits(graph_)) {
      needs.add(id, modest_magnitude(graph_[id].dtype));
    }
    for (const Node& node : graph_.nodes) {
      if (node.op == Op::Exp || node.op == Op::Exp2 || node.op == Op::Pow) {
        needs.add(node.operands.back(), kExponent);
      }
    }
    meet(needs);
  }

  void avoid_faults() {
    Needs needs = needs_of_inputs(kAnyType);
    for (const Node& node : graph_.nodes) {
      const auto indices = std::span(node.operands).last(node.limits.size());
      for (std::size_t k = 0; k < indices.size(); ++k) {
        const std::int64_t limit = std::max<std::int64_t>(node.limits[k].evaluate(dims_), 1);
        needs.add(indices[k], {0, static_cast<double>(limit - 1)});
      }
      if ((node.op == Op::Div || node.op == Op::Fmod) && is_integer(node.dtype)) {
        needs.add(node.operands[1], kDivisor);
      }
    }
    meet(needs);
  }

  void add_non_finite_values() {
    Needs needs = needs_of_inputs(kInteger);
    for (const NodeId id : floats_from_bits(graph_)) {
      for (const auto& [element, value] : non_finite_elements(graph_[id])) {
        needs.add_at(id, element, {.mask = ~std::uint64_t{0}, .bits = value.bits()});
      }
    }
    meet(needs);
    for (std::size_t k = 0; k < tensors_.size(); ++k) {
      const Input& input = graph_.inputs[k];
      if (input.range || !is_floating(tensors_[k].dtype)) continue;
      for (const auto& [element, value] : non_finite_elements(graph_[input.node])) {
        tensors_[k].set(element, value);
      }
    }
  }

  void equate_overlapping_elements() {
    for (std::size_t k = 0; k < tensors_.size(); ++k) {
      const Input& input = graph_.inputs[k];
      HostTensor& tensor = tensors_[k];
      const Sizes strides = evaluate(input.strides, dims_);
      if (tensor.size() == 0 || !input.values.empty()) continue;
      if (strides == row_major_strides(tensor.shape)) continue;
      const Expr elements = storage_size(graph_[input.node].shape, input.strides);
      std::vector<std::byte> memory(elements.evaluate(dims_) * size_of(tensor.dtype));
      write_strided(tensor, memory.data(), strides);
      tensor = read_strided(memory.data(), tensor.dtype, tensor.shape, strides);
    }
  }

 private:
  Needs needs_of_inputs(int categories) const {
    std::vector<NodeId> nodes;
    for (const Input& input : graph_.inputs) {
      if (input.values.empty() && is_a(graph_[input.node].dtype, categories)) {
        nodes.push_back(input.node);
      }
    }
    return {graph_, dims_, nodes};
  }

  void meet(Needs& needs) {
    needs.pass_back();
    for (std::size_t k = 0; k < tensors_.size(); ++k) {
      const Input& input = graph_.inputs[k];
      const Ranking ranking(tensors_[k].dtype);
      std::byte* const array = tensors_[k].bytes.data();
      needs.for_each(input.node, [&](std::int64_t i, Need need) {
        if (input.range) need = {input.range->first, input.range->second, 0, 0, need.nonzero};
        const std::uint64_t bits = load_bits(array, ranking.bytes(), i);
        store_bits(array, ranking.bytes(), i, mended(ranking, bits, need, random_));
      });
    }
  }

  // In the first, the last and a middle row: a large result is checked most closely at its ends.
  std::vector<std::pair<std::int64_t, Scalar>> non_finite_elements(const Node& node) {
    const Sizes shape = evaluate(node.shape, dims_);
    const std::int64_t count = product(shape);
    if (count == 0) return {};
    const std::int64_t length = shape.empty() ? 1 : shape.back();
    const std::int64_t rows = count / length;
    const auto in_row = [&](std::int64_t row, double value) {
      return std::pair(row * length + static_cast<std::int64_t>(random_.up_to(length - 1)),
                       Scalar::from_real(node.dtype, value));
    };
    // A NaN in a factor's only row would be in every result.
    const auto is_product = [](const Node& other) { return other.kind == NodeKind::Matmul; };
    if (rows < 3 && std::ranges::any_of(graph_.nodes, is_product)) return {in_row(0, HUGE_VAL)};
    return {in_row(0, HUGE_VAL), in_row(rows / 2, -HUGE_VAL), in_row(rows - 1, NAN)};
  }

  const Graph& graph_;
  const DimValues& dims_;
  std::vector<HostTensor>& tensors_;
  Random random_;
};

}  // namespace

std::vector<HostTensor> generate_inputs(const Graph& graph, const DimValues& dims,
                                        const InputOptions& options) {
  std::vector<HostTensor> tensors;
  for (const Input& input : graph.inputs) {
    const Node& node = graph[input.node];
    Random random(mix(options.seed, tensors.size()));
    HostTensor& tensor =
        tensors.emplace_back(HostTensor::zeros(node.dtype, evaluate(node.shape, dims)));
    if (tensor.size() == 0) continue;
    if (!input.values.empty()) {
      for (std::int64_t i = 0; i < tensor.size(); ++i) {
        tensor.set(i, Scalar::from_integer(node.dtype, input.values[i].evaluate(dims)));
      }
      continue;
    }
    if (is_floating(node.dtype)) {
      fill_reals(tensor, input.range.value_or(options.reals), random);
    } else {
      fill_integers(tensor, input.range, random);
    }
    if (options.special_values && !input.range) mix_in_special_values(tensor, random);
  }

  // Where uses conflict, the later prevails.
  Data data(graph, dims, tensors, options.seed);
  data.keep_shifts_short();
  if (!options.special_values) data.keep_scales_modest();
  data.avoid_faults();
  data.equate_overlapping_elements();
  return tensors;
}

bool add_non_finite_values(const Graph& graph, const DimValues& dims,
                           std::vector<HostTensor>& inputs, std::uint64_t seed) {
  const std::vector<HostTensor> before = inputs;
  Data data(graph, dims, inputs, seed);
  data.add_non_finite_values();
  data.equate_overlapping_elements();
  return inputs != before;
}

}  // namespace ks::reference
