// Writes a gemv's functors, and plans its launches.

#include "codegen/skeletons/products/gemv.h"

#include <stdexcept>

#include "codegen/skeletons/parameters.h"
#include "codegen/skeletons/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kLinesInATask = 32;
constexpr int kVectorWidthOnCuda = 8;

// Lanes take every `interleave`-th element, then those after them, and so on.
Layout interleaved(Layout layout, const ProductShape& shape, int interleave) {
  const int run = layout.width / interleave;
  Expr& depth = layout.axes[shape.depth_axis];
  depth = depth.substitute([&](const Atom& variable) -> std::optional<Expr> {
    if (variable.kind != AtomKind::Lane) return std::nullopt;
    const Expr lane = Expr::variable(AtomKind::Lane, 0, layout.width);
    return mod(lane, run) * interleave + floor_div(lane, run);
  });
  return layout;
}

// A packet for each step, with a lane for each of the accumulator's.
Layout by_steps(Layout layout, const ProductShape& shape, const GemvPacking& packing) {
  const int stride = packing.scales_by_lane ? packing.step / packing.lanes : 0;
  layout.axes[shape.depth_axis] =
      Expr::variable(AtomKind::Loop, kPacket, ceil_div(shape.depth, packing.step)) * packing.step +
      Expr::variable(AtomKind::Lane, 0, packing.lanes) * stride;
  return layout;
}

void plan_for_cpu(const ProductShape& shape, const GemvPacking& packing, const Config& config,
                  Schedule& schedule) {
  const std::int64_t vectors = config.at("vectors");
  schedule.constants.insert(
      schedule.constants.end(),
      {{"kLanes", packing.lanes},
       {"kDeal", packing.deal},
       {"kPairs", value_of(config, "pairs")},
       {"kPanel", kLinesInATask},
       {"kCachedSteps", std::max<std::int64_t>(config.at("depth") / packing.step, 1)}});
  const Expr blocks = shape.batches() * ceil_div(shape.rows.count, vectors);
  schedule.scratch_bytes = blocks * ceil_div(shape.depth, packing.step) * vectors *
                           (packing.step + packing.lanes) * size_of(shape.accumulator);
  set_phases(schedule, {cpu_launch(config, blocks, shape.depth * vectors),
                        cpu_launch(config, blocks * ceil_div(shape.columns.count, kLinesInATask),
                                   shape.depth * kLinesInATask)});
}

void plan_for_cuda(KernelWriter& writer, const ProductShape& shape, const Config& config,
                   Schedule& schedule) {
  const auto block = static_cast<int>(config.at("block"));
  const std::int64_t splits = config.at("splits");
  schedule.constants.insert(schedule.constants.end(),
                            {{"kBlock", block}, {"kTeam", config.at("team")}, {"kSplits", splits}});
  const std::int64_t lines = block / config.at("team") * config.at("lines");
  std::vector<Launch> launches{{shape.batches() * ceil_div(shape.rows.count, config.at("vectors")) *
                                    ceil_div(shape.columns.count, lines) * splits,
                                block}};
  if (splits > 1) {
    const Expr results = shape.batches() * shape.rows.count * shape.columns.count;
    writer.note_magnitude(results * splits);
    schedule.scratch_bytes = results * splits * size_of(shape.accumulator);
    launches.push_back({ceil_div(results, block), block});
  }
  set_phases(schedule, std::move(launches));
}

}  // namespace

int gemv_lanes(const Problem& problem) {
  if (problem.target.is_cuda()) return 1;
  return problem.target.register_bytes / size_of(accumulator_of(problem.kernel));
}

ProductShape gemv_shape(const Problem& problem) {
  ProductShape shape(problem);
  shape.put_lesser_first(problem.sizes);
  return shape;
}

GemvPacking::GemvPacking(const Problem& problem, const ProductShape& shape, const Config& config)
    : width(static_cast<int>(config.at("width"))),
      interleave(static_cast<int>(value_of(config, "interleave", 1))),
      lanes(gemv_lanes(problem)),
      step(static_cast<int>(value_of(config, "step", width))),
      matrix(shape, shape.columns, std::max(step / lanes, 2)) {
  const auto deal_for = [&](DType codes) {
    const bool shares_words =
        codes == DType::BFloat16 || (is_integer(codes) && size_of(codes) == 1);
    const int count = shares_words && size_of(shape.accumulator) == 4 ? 4 / size_of(codes) : 1;
    return lanes > 1 && width >= lanes * interleave * count ? count : 1;
  };
  if (matrix.scale != kNoValue && matrix.group < step) {
    // That works only if each lane sums one run of neighbours.
    scales_by_lane = step == lanes * interleave * deal_for(matrix.code_type());
    if (!scales_by_lane) matrix = ScaledCodes(shape, shape.columns, step);
  }
  deal = deal_for(matrix.code_type());
}

Schedule write_gemv(KernelWriter& writer, const Config& config, Code& body) {
  const Problem& problem = writer.problem();
  const bool cuda = problem.target.is_cuda();
  const ProductShape shape = gemv_shape(problem);
  const GemvPacking packing(problem, shape, config);
  const ScaledCodes& matrix = packing.matrix;
  guard_vectors(writer, shape.rows.count);
  const bool whole = packing.needs_whole_steps();
  if (whole && writer.guards().multiple_of(shape.depth, packing.step) != packing.step) {
    throw std::logic_error("a gemv's steps do not divide its depth");
  }

  ProductWriter product(writer, matrix.values, body);
  const int vector_width = cuda ? std::min(packing.width, kVectorWidthOnCuda) : packing.lanes;
  product.packets("vectors", product.cast(shape.rows.factor.value, shape.accumulator),
                  shape.along(shape.rows, vector_width), shape.rows.factor.checks);
  product.packets("codes", matrix.codes,
                  interleaved(shape.along(shape.columns, packing.width), shape, packing.interleave),
                  shape.columns.factor.checks, value_of(config, "prefetch") != 0);
  const Layout steps = by_steps(shape.along(shape.columns, packing.lanes), shape, packing);
  product.packets_or_none("scales", matrix.scale, steps);
  product.packets_or_none("offsets", matrix.offset, steps);
  product.results(shape.results(shape.rows, shape.columns, 1));
  product.call("gemv", shape.extents());

  Schedule schedule{
      .header = "gemv.h",
      .width = packing.width,
      .constants = {{"kTail", !whole && mod(shape.depth, packing.width) != 0},
                    {"kInterleave", packing.interleave},
                    {"kUnroll", value_of(config, "unroll", packing.step / packing.width)},
                    {"kLines", config.at("lines")},
                    {"kVectors", config.at("vectors")}}};
  if (cuda) {
    schedule.constants.emplace_back("kVectorWidth", vector_width);
    plan_for_cuda(writer, shape, config, schedule);
  } else {
    plan_for_cpu(shape, packing, config, schedule);
  }
  return schedule;
}

}  // namespace ks
