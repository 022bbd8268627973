// The nodes in which several elements meet: reductions, scans and scatters.

#include <algorithm>
#include <tuple>

#include "codegen/reference/accumulators.h"
#include "codegen/reference/nodes.h"
#include "codegen/reference/places.h"

namespace ks::reference {
namespace {

// Calls `run` with an empty accumulator.
template <class Run>
void with_accumulator(Op op, const Ranking& ranking, Order order, const Run& run) {
  if (op == Op::Minimum || op == Op::Maximum) return run(Extremum(ranking, op));
  if (!ranking.floating()) return run(IntegerFold(ranking, op));
  if (op == Op::Add) return run(FloatSum(ranking, order));
  return run(FloatProduct(ranking));
}

// A tensor as rows that run along a node's axes.
struct Rows {
  std::int64_t count;
  std::int64_t length;
  Odometer start;
  Odometer along;
};

Rows rows_of(const Sizes& shape, const std::vector<int>& axes) {
  const Sizes strides = row_major_strides(shape);
  Sizes kept = shape;
  Sizes row_shape;
  Sizes row_strides;
  for (const int axis : axes) {
    row_shape.push_back(std::exchange(kept[axis], 1));
    row_strides.push_back(strides[axis]);
  }
  return {product(kept), product(row_shape), {kept, strides}, {row_shape, row_strides}};
}

// An element of a scatter's source, on its way to a place.
struct Update {
  std::int64_t place;
  std::int64_t position;
  bool certain;   // Whether every correct kernel sends it there.
  bool expected;  // Whether the reference does.
};

template <class Visit>
void for_each_update(const Places& places, const Visit& visit) {
  places.for_each([&](std::int64_t position, std::int64_t place) {
    if (places.is_certain(position)) return visit(Update{place, position, true, true});
    for (const std::int64_t other : places.candidates(position)) {
      visit(Update{other, position, false, other == place});
    }
  });
}

void overwrite(const Places& places, const Estimate& source, Estimate& result) {
  const Ranking ranking(source.value.dtype);
  std::vector<bool> written(result.value.size());
  const auto write = [&](const Update& update) {
    Element element = ranking.get(source, update.position);
    if (written[update.place] || !update.certain) {
      const Element earlier = ranking.get(result, update.place);
      element.interval.include(earlier.interval);
      if (!update.expected) element.bits = earlier.bits;
    }
    written[update.place] = true;
    ranking.set(result, update.place, element);
  };
  // Certain writes go first, since they alone remove what was there.
  std::vector<Update> doubtful;
  for_each_update(places, [&](const Update& update) {
    if (update.certain) return write(update);
    doubtful.push_back(update);
  });
  std::for_each(doubtful.begin(), doubtful.end(), write);
}

void accumulate(Op op, const Places& places, const Estimate& source, Estimate& result) {
  std::vector<Update> updates;
  updates.reserve(source.value.size());
  for_each_update(places, [&](const Update& update) { updates.push_back(update); });
  std::sort(updates.begin(), updates.end(), [](const Update& a, const Update& b) {
    return std::tie(a.place, a.position) < std::tie(b.place, b.position);
  });

  const Ranking ranking(source.value.dtype);
  // Adding -0 changes nothing, where +0 would change a -0.
  const std::uint64_t nothing = op == Op::Add ? Scalar::from_real(ranking.dtype(), -0.0).bits()
                                              : identity_of(op, ranking.dtype()).bits();
  with_accumulator(op, ranking, Order::Atomic, [&](const auto& empty) {
    for (auto update = updates.begin(); update != updates.end();) {
      const std::int64_t place = update->place;
      auto accumulator = empty;
      accumulator.add(ranking.get(result, place));
      for (; update != updates.end() && update->place == place; ++update) {
        Element term = ranking.get(source, update->position);
        if (!update->certain) term.interval.include(ranking.point(nothing));
        if (!update->expected) term.bits = nothing;
        accumulator.add(term);
      }
      ranking.set(result, place, accumulator.result());
    }
  });
}

}  // namespace

Estimate compute_reduce(const Task& task) {
  const Estimate& source = task.operand(0);
  const Ranking ranking(task.node.dtype);
  Rows rows = rows_of(source.value.shape, task.node.axes);
  Estimate result = task.zeros();
  with_accumulator(task.node.op, ranking, Order::Blocked, [&](const auto& empty) {
    for (std::int64_t row = 0; row < rows.count; ++row, rows.start.advance()) {
      auto accumulator = empty;
      for (std::int64_t i = 0; i < rows.length; ++i, rows.along.advance()) {
        accumulator.add(ranking.get(source, rows.start.offset() + rows.along.offset()));
      }
      ranking.set(result, row, accumulator.result());
    }
  });
  return result;
}

Estimate compute_scan(const Task& task) {
  const Ranking ranking(task.node.dtype);
  Rows rows = rows_of(task.shape, task.node.axes);
  Estimate result = task.take_first();
  with_accumulator(task.node.op, ranking, Order::Blocked, [&](const auto& empty) {
    for (std::int64_t row = 0; row < rows.count; ++row, rows.start.advance()) {
      auto accumulator = empty;
      for (std::int64_t i = 0; i < rows.length; ++i, rows.along.advance()) {
        const std::int64_t place = rows.start.offset() + rows.along.offset();
        accumulator.add(ranking.get(result, place));
        ranking.set(result, place, accumulator.result());
      }
    }
  });
  return result;
}

Estimate compute_scatter(const Task& task) {
  const Estimate& source = task.operand(1);
  const Places places(task, source.value.shape, task.shape);
  Estimate result = task.take_first();
  if (task.node.op == Op::Copy) {
    overwrite(places, source, result);
  } else {
    accumulate(task.node.op, places, source, result);
  }
  return result;
}

}  // namespace ks::reference
