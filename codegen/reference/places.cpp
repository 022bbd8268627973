#include "codegen/reference/places.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "codegen/ir/polynomial.h"

namespace ks::reference {
namespace {

constexpr std::int64_t kChunk = 2048;

// The variables' values at a run of positions.
struct Chunk {
  std::size_t size = 0;
  const DimValues& dims;
  std::vector<Sizes> axes;
  std::vector<Sizes> indirects;

  Sizes evaluate(const Expr& e) const {
    if (e.is_size()) return Sizes(size, e.evaluate(dims));
    Sizes total(size, e.constant());
    for (const Term& term : e.terms()) {
      Sizes part(size, term.coefficient);
      for (const AtomPtr& atom : term.factors) update(part, evaluate(*atom), std::multiplies());
      update(total, part, std::plus());
    }
    return total;
  }

  Sizes evaluate(const Atom& atom) const {
    if (atom.kind == AtomKind::Dim) return Sizes(size, dims[atom.id]);
    if (atom.is_variable()) return (atom.kind == AtomKind::Axis ? axes : indirects).at(atom.id);
    Sizes left = evaluate(atom.left);
    update(left, evaluate(atom.right), [kind = atom.kind](std::int64_t a, std::int64_t b) {
      if (kind == AtomKind::Min) return std::min(a, b);
      if (kind == AtomKind::Max) return std::max(a, b);
      b = std::max<std::int64_t>(b, 1);
      return kind == AtomKind::Mod ? polynomial::floor_remainder(a, b)
                                   : polynomial::floor_quotient(a, b);
    });
    return left;
  }

  template <class Combine>
  static void update(Sizes& left, const Sizes& right, Combine combine) {
    std::transform(left.begin(), left.end(), right.begin(), left.begin(), combine);
  }

  // Without a target, as for an iota, the index is the value itself.
  Sizes places(const Node& node, const Sizes& target) const {
    const Index& index = node.index;
    if (index.size() > target.size()) return evaluate(index[0]);
    Sizes result(size);
    for (std::size_t axis = 0; axis < target.size(); ++axis) {
      update(result, evaluate(index[axis]), [&](std::int64_t place, std::int64_t position) {
        if (place == Places::kOutside || position < 0 || position >= target[axis]) {
          if (node.kind == NodeKind::Pad) return Places::kOutside;
          throw std::logic_error("an index leaves its tensor: " + index[axis].to_string());
        }
        return place * target[axis] + position;
      });
    }
    return result;
  }
};

std::int64_t index_value(const HostTensor& indices, std::int64_t position) {
  const std::uint64_t bits = load_bits(indices.bytes.data(), size_of(indices.dtype), position);
  return indices.dtype == DType::Int32 ? static_cast<std::int32_t>(bits)
                                       : static_cast<std::int64_t>(bits);
}

}  // namespace

std::int64_t product(std::span<const std::int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

Sizes row_major_strides(const Sizes& shape) {
  Sizes strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1},
                      std::multiplies());
  return strides;
}

Places::Places(const Task& task, Sizes domain, Sizes target)
    : task_(task),
      domain_(std::move(domain)),
      target_(std::move(target)),
      limits_(evaluate(task.node.limits, task.dims)),
      index_operands_(std::span(task.operands).last(limits_.size())) {
  for (std::size_t k = 0; k < limits_.size(); ++k) {
    const HostTensor& indices = index_operands_[k]->value;
    for (std::int64_t i = 0, count = indices.size(); i < count; ++i) {
      if (const std::int64_t value = index_value(indices, i); value < 0 || value >= limits_[k]) {
        throw Fault(fmt::format("index {} is out of range for size {}", value, limits_[k]));
      }
    }
  }
}

std::optional<Places::Strided> Places::as_strided() const {
  if (!limits_.empty() || product(domain_) == 0) return std::nullopt;
  const Expr place = flatten(task_.node.index, Shape(target_.begin(), target_.end()))
                         .substitute([&](const Atom& variable) -> std::optional<Expr> {
                           if (variable.kind == AtomKind::Dim) return task_.dims[variable.id];
                           return Expr::axis(variable.id, domain_[variable.id]);
                         });
  if (place.range().min < 0 || place.range().max >= product(target_)) return std::nullopt;
  Strided strided{place.constant(), Sizes(domain_.size())};
  for (const Term& term : place.terms()) {
    if (term.factors.size() > 1 || term.factors[0]->kind != AtomKind::Axis) return std::nullopt;
    strided.strides[term.factors[0]->id] = term.coefficient;
  }
  return strided;
}

Sizes Places::next_chunk(Odometer& odometer, std::int64_t begin, std::int64_t end) const {
  const std::int64_t size = std::min(kChunk, end - begin);
  Chunk chunk{static_cast<std::size_t>(size), task_.dims};
  chunk.axes.assign(domain_.size(), Sizes(size));
  chunk.indirects.assign(limits_.size(), Sizes(size));
  for (std::int64_t i = 0; i < size; ++i, odometer.advance()) {
    for (std::size_t k = 0; k < domain_.size(); ++k) chunk.axes[k][i] = odometer.index()[k];
    for (std::size_t k = 0; k < limits_.size(); ++k) {
      chunk.indirects[k][i] = index_value(index_operands_[k]->value, begin + i);
    }
  }
  return chunk.places(task_.node, target_);
}

bool Places::is_certain(std::int64_t position) const {
  return std::all_of(index_operands_.begin(), index_operands_.end(), [&](const Estimate* indices) {
    return indices->is_exact() || indices->bounds[position].is_point();
  });
}

// The rank of a signed integer is its value. Those out of range would be faults, not results.
Range Places::values_of(std::size_t index_operand, std::int64_t position) const {
  const Estimate& indices = *index_operands_[index_operand];
  const Interval interval = Ranking(indices.value.dtype).get(indices, position).interval;
  return {std::max<Rank>(interval.low, 0), std::min(interval.high, limits_[index_operand] - 1)};
}

std::int64_t Places::candidate_count(std::int64_t position) const {
  std::int64_t count = 1;
  for (std::size_t k = 0; k < limits_.size(); ++k) {
    if (index_operands_[k]->is_exact()) continue;
    const Range values = values_of(k, position);
    count *= values.max - values.min + 1;
  }
  return count;
}

Sizes Places::candidates(std::int64_t position) const {
  Sizes firsts;
  Sizes counts;
  for (std::size_t k = 0; k < limits_.size(); ++k) {
    const Range values = values_of(k, position);
    firsts.push_back(values.min);
    counts.push_back(values.max - values.min + 1);
  }

  Chunk chunk{static_cast<std::size_t>(product(counts)), task_.dims};
  const Sizes strides = row_major_strides(domain_);
  for (std::size_t k = 0; k < domain_.size(); ++k) {
    chunk.axes.emplace_back(chunk.size, position / strides[k] % domain_[k]);
  }
  chunk.indirects.resize(counts.size());
  Odometer odometer(counts, Sizes(counts.size()));
  for (std::size_t i = 0; i < chunk.size; ++i, odometer.advance()) {
    for (std::size_t k = 0; k < counts.size(); ++k) {
      chunk.indirects[k].push_back(firsts[k] + odometer.index()[k]);
    }
  }
  return chunk.places(task_.node, target_);
}

}  // namespace ks::reference
