#include "codegen/schedules/products/experts.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "codegen/fusion/loop_order.h"
#include "codegen/ir/rewriting.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

// The local dims, as the templates pass them.
constexpr int kExpert = kFirstLocalDim, kFirstRow = kExpert + 1, kTileRows = kExpert + 2;

constexpr std::int64_t kScratchAlignment = 256;

struct TileClass {
  std::int64_t most_for_each;  // Rows, for an expert on average.
  std::int64_t rows;
};

// With a row in each tile, nothing needs sorting. The last class has no limit.
std::vector<TileClass> tile_classes(const Problem& problem) {
  if (problem.target.is_cuda()) return {{1, 1}, {4, kMostVectors}, {24, 32}, {0, 128}};
  if (problem.kernel.product.value().is_packed()) return {{0, 96}};
  return {{1, 1}, {4, kMostVectors}, {0, 256}};
}

std::vector<int> row_axes(const Kernel& kernel) {
  std::vector<int> axes(kernel.shape.size() - 2);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Expr aligned(const Expr& bytes) { return ceil_div(bytes, kScratchAlignment) * kScratchAlignment; }

}  // namespace

bool is_an_expert_tile(const Problem& problem) { return problem.sizes.size() > kFirstLocalDim; }

Expr rows_of_all_experts(const Kernel& kernel) {
  return element_count(kernel.extents(row_axes(kernel)));
}

std::vector<std::int64_t> expert_row_limits(const Problem& problem) {
  const Kernel& kernel = problem.kernel;
  const auto& [index, count] = kernel.product.value().experts.value();
  const std::vector<bool> used =
      axes_used(kernel.values, cone_of(kernel.values, {index}), kernel.shape.size());
  std::vector<int> choosing = row_axes(kernel);
  std::erase_if(choosing, [&](int axis) { return !used[axis]; });
  const std::int64_t chosen =
      std::min(count.evaluate(problem.sizes), element_count(kernel.extents(choosing)).range().max);
  std::vector<std::int64_t> limits;
  for (const TileClass& each : tile_classes(problem)) limits.push_back(each.most_for_each * chosen);
  limits.pop_back();
  return limits;
}

ScheduledProblem::ScheduledProblem(const Problem& whole) : whole_(whole) {
  if (!whole.kernel.product || !whole.kernel.product->experts) return;
  const auto& [index, count] = *whole.kernel.product->experts;
  const Expr rows = rows_of_all_experts(whole.kernel);
  const std::vector<std::int64_t> limits = expert_row_limits(whole);
  const auto passed = std::ranges::lower_bound(limits, rows.evaluate(whole.sizes)) - limits.begin();
  tile_rows_ = std::clamp<std::int64_t>(rows.range().max, 1, tile_classes(whole)[passed].rows);

  kernel_ = whole.kernel;
  Shape& shape = kernel_.shape;
  std::fill(shape.begin(), shape.end() - 2, 1);
  Expr row = Expr::dim(kFirstRow, {0, std::max<std::int64_t>(rows.range().max - 1, 0)});
  if (tile_rows_ > 1) {
    shape.end()[-3] = Expr::dim(kTileRows, {1, tile_rows_});
    const auto order = static_cast<int>(kernel_.buffers.size());
    kernel_.buffers.push_back({.dtype = DType::Int32, .size = rows, .read = true});
    row = Expr::indirect(
        kernel_.values.load(order, DType::Int32, row + axes_of(shape).end()[-3], kNoValue), rows);
  }
  Index axes = unflatten(row, whole.kernel.extents(row_axes(kernel_)));
  axes.insert(axes.end(), {axes_of(shape).end()[-2], axes_of(shape).back()});
  const Expr expert = Expr::dim(kExpert, {0, count.range().max - 1});
  rewrite(kernel_, {{index, kernel_.values.index(expert)}}, axes);
  kernel_.product.value().experts.reset();

  DimValues sizes = whole.sizes;
  sizes.resize(kTileRows + 1);
  sizes[kTileRows] = tile_rows_;
  choose_loop_order(kernel_, {static_cast<int>(shape.size()) - 1}, sizes);
  tile_.emplace(Problem{kernel_, whole.target, std::move(sizes)});
}

Schedule ScheduledProblem::write(KernelWriter& writer, Code& body,
                                 const std::function<Schedule(Code&)>& write_one) const {
  if (!tile_) return write_one(body);
  const Kernel& kernel = whole_.kernel;
  const auto& [index, count] = kernel.product.value().experts.value();
  const Expr rows = rows_of_all_experts(kernel);
  const bool is_sorted = tile_rows_ > 1;
  const Expr tiles = is_sorted ? min(rows, floor_div(rows, tile_rows_) + count) : rows;
  // As the templates' Routes lays them out.
  const Expr routes_bytes = is_sorted ? aligned(4 * (1 + 2 * count + rows + 3 * tiles)) : 0;
  ProductWriter(writer, kernel.values, body)
      .packets("choice", index, lay_out(kernel, 1, row_axes(kernel), {}, {}));
  body.line(fmt::format("const auto routes = routes_of<{}>(args.scratch, {}, {}, choice);",
                        tile_rows_, writer.print(rows), writer.print(count)));
  if (is_sorted) {
    body.line("if (args.stage < 0) return routes.sort(Crew(tasks));");
    body.line(fmt::format("const int32* const b{} = routes.order();", kernel.buffers.size()));
  }

  Code one;
  one.line("const Args& args = own;");
  writer.turn_to(*tile_);
  Schedule schedule = write_one(one);
  writer.turn_to(whole_);
  writer.include("experts.h");

  const auto at_most_rows = [&](const Expr& size) {
    return size.substitute([&](const Atom& dim) -> std::optional<Expr> {
      if (dim.id == kTileRows) return min(rows, tile_rows_);
      return std::nullopt;
    });
  };
  std::string room;
  std::string needed;
  for (Launch& launch : schedule.launches) {
    const auto stage = &launch - schedule.launches.data();
    room +=
        fmt::format("args.stage == {} ? {} : ", stage, writer.print(at_most_rows(launch.tasks.x)));
    needed += fmt::format("args.stage == {} ? {} : ", stage, writer.print(launch.tasks.x));
    launch.tasks.x = tiles * at_most_rows(launch.tasks.x);
    launch.tile = at_most_rows(launch.tile);
    launch.arguments.emplace_back(stage);
    writer.note_magnitude(launch.tasks.x);
  }
  const Expr tile_bytes = aligned(at_most_rows(schedule.scratch_bytes));
  Code tile;
  tile.line(fmt::format("if (!keep_first(tasks, {}0)) return;", needed));
  tile.line("Args own = args;");
  tile.line(
      fmt::format("own.scratch = static_cast<char*>(args.scratch) + ({}) + int64(tile) * ({});",
                  writer.print(routes_bytes), writer.print(tile_bytes)));
  tile.block("{", one, "}");
  body.block(
      fmt::format("for_each_tile(tasks, {}1, routes, [&](Tasks tasks, Index tile, Index local0, "
                  "Index local1, Index local2) KS_LAMBDA {{",
                  room),
      tile, "});");

  schedule.scalars.emplace_back("stage");
  schedule.scratch_bytes = routes_bytes + tiles * tile_bytes;
  if (is_sorted) {
    Launch sorting{min(rows, 1), whole_.target.is_cuda() ? schedule.launches[0].threads : 1};
    sorting.arguments.assign(schedule.scalars.size(), -1);
    schedule.launches.insert(schedule.launches.begin(), std::move(sorting));
  }
  return schedule;
}

}  // namespace ks
