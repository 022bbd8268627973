#include "codegen/reference/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "codegen/ir/hash.h"
#include "codegen/reference/places.h"
#include "codegen/reference/strided.h"

namespace ks::reference {
namespace {

using Bounds = std::pair<double, double>;

// Lopsided, so that a long sum does not cancel to less than its tolerance.
constexpr Bounds kDefaultReals = {-1, 2};
// Small, so that no cast on the way makes a divisor zero, and quotients are not all zero.
constexpr Bounds kDivisors = {-100, 100};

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

// What the graph needs of an integer node's values.
struct Need {
  std::optional<Bounds> bounds;
  bool nonzero = false;

  // Of two needs that conflict, the earlier stays.
  void add(const Need& other) {
    nonzero = nonzero || other.nonzero;
    if (!other.bounds) return;
    const Bounds own = bounds.value_or(*other.bounds);
    const Bounds both = {std::max(own.first, other.bounds->first),
                         std::min(own.second, other.bounds->second)};
    bounds = both.first <= both.second ? both : own;
  }
};

// What `node` needs of its operand k in order to meet `need`. A good guess, and no proof.
Need passed_back(const Graph& graph, const Node& node, std::size_t k, Need need) {
  if (node.kind != NodeKind::Map) return need;
  if (node.op == Op::Fmod || node.op == Op::And || node.op == Op::ShiftRight) return {};
  if ((node.op != Op::Add && node.op != Op::Sub) || !need.bounds || need.nonzero) return need;
  const Node& other = graph[node.operands[1 - k]];
  if (other.kind != NodeKind::Fill) return need;
  const auto [low, high] = *need.bounds;
  const double amount = other.value.real();
  if (node.op == Op::Add) return {Bounds{low - amount, high - amount}};
  return {k == 0 ? Bounds{low + amount, high + amount} : Bounds{amount - high, amount - low}};
}

std::vector<Need> needs_of(const Graph& graph, const DimValues& dims) {
  std::vector<Need> needs(graph.nodes.size());
  for (auto id = static_cast<NodeId>(needs.size()); id-- > 0;) {
    const Node& node = graph[id];
    const std::size_t first_index = node.operands.size() - node.limits.size();
    for (std::size_t k = 0; k < node.operands.size(); ++k) {
      Need& need = needs[node.operands[k]];
      if (!is_integer(graph[node.operands[k]].dtype)) continue;
      if (k >= first_index) {
        need.add({Bounds{
            0, std::max<std::int64_t>(node.limits[k - first_index].evaluate(dims), 1) - 1}});
      } else if (k == 1 && (node.op == Op::Div || node.op == Op::Fmod)) {
        need.add({kDivisors, true});
      } else if (k == 1 && (node.op == Op::ShiftLeft || node.op == Op::ShiftRight)) {
        need.add({Bounds{0, 8 * size_of(node.dtype) - 1}});
      } else {
        need.add(passed_back(graph, node, k, needs[id]));
      }
    }
  }
  return needs;
}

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

void fill_integers(HostTensor& tensor, const Need& need, Random& random) {
  const Ranking ranking(tensor.dtype);
  const Interval values = need.bounds ? values_within(ranking, *need.bounds) : ranking.everything();
  const std::uint64_t span = static_cast<std::uint64_t>(values.high) - values.low;
  for (std::int64_t i = 0, count = tensor.size(); i < count;) {
    const std::uint64_t bits = ranking.bits(static_cast<Rank>(values.low + random.up_to(span)));
    if (bits == 0 && need.nonzero && span > 0) continue;
    store_bits(tensor.bytes.data(), ranking.bytes(), i++, bits);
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

}  // namespace

std::vector<HostTensor> generate_inputs(const Graph& graph, const DimValues& dims,
                                        const InputOptions& options) {
  const std::vector<Need> needs = needs_of(graph, dims);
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

    Need need = needs[input.node];
    if (input.range) need.bounds = input.range;
    if (is_floating(node.dtype)) {
      fill_reals(tensor, need.bounds.value_or(kDefaultReals), random);
    } else {
      fill_integers(tensor, need, random);
    }
    if (options.special_values && !need.bounds) mix_in_special_values(tensor, random);

    if (const Sizes strides = evaluate(input.strides, dims);
        strides != row_major_strides(tensor.shape)) {
      std::vector<std::byte> memory(storage_size(node.shape, input.strides).evaluate(dims) *
                                    size_of(node.dtype));
      write_strided(tensor, memory.data(), strides);
      tensor = read_strided(memory.data(), node.dtype, tensor.shape, strides);
    }
  }
  return tensors;
}

}  // namespace ks::reference
