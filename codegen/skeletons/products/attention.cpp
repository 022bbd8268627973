// The attention skeleton. A task takes a tile of queries through all the keys, a tile at a time,
// and keeps the softmax's maximum and sum up to date as it goes. Its own parameters:
//
//   rows       queries in a tile. On CUDA a warp has 16 of them
//   keys       in a tile
//   registers  CPU: of queries, and
//   lines      CPU: keys or features, whose products stay in registers

#include <algorithm>

#include "codegen/ir/factors.h"
#include "codegen/skeletons/parameters.h"
#include "codegen/skeletons/products/writer.h"
#include "codegen/skeletons/skeleton.h"

namespace ks {
namespace {

constexpr std::int64_t kSharedBytes = 48 << 10;
constexpr std::int64_t kRowsInAWarp = 16;

// The kernel's last axes are the queries, the values' features, the keys and their features.
struct AttentionShape {
  explicit AttentionShape(const Problem& problem)
      : kernel(problem.kernel),
        operands(kernel.product.value()),
        feature_axis(static_cast<int>(kernel.shape.size()) - 1),
        key_axis(feature_axis - 1),
        output_axis(feature_axis - 2) {
    // Queries that share their keys, as a group of heads does, are more rows of one batch.
    const std::vector<bool> keys = axes_used(kernel, operands.factors[kKey]);
    const std::vector<bool> values = axes_used(kernel, operands.factors[kValue]);
    for (int axis = 0; axis + 1 < output_axis; ++axis) {
      (operands.causal || keys[axis] || values[axis] ? batch_axes : row_axes).push_back(axis);
    }
    row_axes.push_back(output_axis - 1);
    const DType given = kernel.values[operands.factors[kKey].value].dtype;
    if (problem.target.is_cuda() && (given == DType::Float16 || problem.target.sm >= 80))
      element = given;
  }

  Expr batches() const { return element_count(kernel.extents(batch_axes)); }
  Expr rows() const { return element_count(kernel.extents(row_axes)); }
  Expr keys() const { return kernel.shape[key_axis]; }
  std::int64_t size(int axis) const { return kernel.shape[axis].constant(); }
  // On CUDA, as a tile holds it.
  std::int64_t padded(int axis) const {
    return std::max<std::int64_t>(round_up_to_power_of_two(size(axis)), 32);
  }

  Layout layout(const std::vector<int>& line_axes, int axis, int width) const {
    return lay_out(kernel, width, line_axes, batch_axes, {axis});
  }

  const Kernel& kernel;
  const Contraction& operands;
  int feature_axis, key_axis, output_axis;
  std::vector<int> batch_axes, row_axes;
  DType element = DType::Float32;  // In which the schedule holds its tiles.
};

struct Widths {
  int operands, biases, results;
};

Schedule write_attention(KernelWriter& writer, const AttentionShape& shape, Widths widths,
                         const Config& config, Code& body) {
  const Target& target = writer.problem().target;
  const std::vector<Contraction::Factor>& factors = shape.operands.factors;
  ProductWriter product(writer, shape.kernel.values, body);
  const auto write_tiles = [&](std::string_view name, AttentionOperand operand,
                               const std::vector<int>& lines, int axis) {
    const ValueId value = product.cast(factors[operand].value, shape.element);
    const Layout layout = shape.layout(lines, axis, widths.operands);
    if (target.sm >= 80)
      return product.packets_or_addresses(name, value, layout, factors[operand].checks);
    product.packets(name, value, layout, factors[operand].checks);
  };
  write_tiles("queries", kQuery, shape.row_axes, shape.feature_axis);
  write_tiles("keys", kKey, {shape.key_axis}, shape.feature_axis);
  write_tiles("values", kValue, {shape.key_axis}, shape.output_axis);
  const Layout scores = shape.layout(shape.row_axes, shape.key_axis, widths.biases);
  if (shape.kernel.values.is_constant(factors[kBias].value, 0) && factors[kBias].checks.empty()) {
    product.packets_or_none("biases", kNoValue, scores);
  } else {
    product.packets("biases", factors[kBias].value, scores, factors[kBias].checks);
  }
  product.packets("scale", factors[kScale].value, shape.layout({}, shape.key_axis, 1));
  product.results(shape.layout(shape.row_axes, shape.output_axis, widths.results));
  product.call("attention",
               {shape.batches(), shape.rows(), shape.size(shape.output_axis), shape.keys()});
  return {.header = "attention.h",
          .width = widths.results,
          .constants = {{"kTail", shape.size(shape.output_axis) % widths.results != 0},
                        {"kRows", config.at("rows")},
                        {"kKeys", config.at("keys")},
                        {"kRaggedKeys", mod(shape.keys(), config.at("keys")) != 0},
                        {"kFeatures", shape.size(shape.feature_axis)},
                        {"kOutputs", shape.size(shape.output_axis)},
                        {"kCausal", shape.operands.causal}}};
}

namespace cpu {

int register_count(const Problem& problem) { return problem.target.register_bytes == 64 ? 32 : 16; }

SearchSpace space_of(const Problem& problem) {
  SearchSpace space{{"registers", powers_of_two(1, 4)},
                    {"lines", {4, 6, 8, 12}},
                    {"rows", powers_of_two(64, 256)},
                    {"keys", powers_of_two(48, 192)}};
  add_thread_parameters(problem, space);
  std::erase_if(space, [](const Parameter& parameter) { return parameter.name == "tile"; });
  return space;
}

std::string objection(const Problem& problem, const Config& config) {
  const bool fits = config.at("registers") * (config.at("lines") + 1) < register_count(problem);
  return fits ? "" : "registers x lines needs more registers than a core has";
}

Config default_of(const Problem& problem, Variant) {
  const AttentionShape shape(problem);
  const std::int64_t rows = (shape.batches() * shape.rows()).evaluate(problem.sizes);
  return {
      {"registers", 2},
      {"lines", register_count(problem) == 32 ? 12 : 6},
      {"rows",
       powers_of_two(64, std::min<std::int64_t>(rows / 8 / problem.target.processors, 256)).back()},
      {"keys", 96},
      {"threads", problem.target.processors}};
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const AttentionShape shape(writer.problem());
  const int lanes = writer.problem().target.register_bytes / 4;
  Schedule schedule = write_attention(writer, shape, {lanes, lanes, lanes}, config, body);
  schedule.constants.insert(
      schedule.constants.end(),
      {{"kLanes", lanes}, {"kRegisters", config.at("registers")}, {"kLines", config.at("lines")}});
  set_phases(schedule, {{.tasks = shape.batches() * ceil_div(shape.rows(), config.at("rows")),
                         .threads = static_cast<int>(config.at("threads"))}});
  return schedule;
}

}  // namespace cpu

namespace cuda {

// Tensor cores keep the queries in registers, so that the keys and values can take their place.
// The results leave through the same memory.
std::int64_t shared_bytes(const AttentionShape& shape, const Config& config) {
  const std::int64_t features = shape.padded(shape.feature_axis);
  const std::int64_t outputs = shape.padded(shape.output_axis);
  const std::int64_t queries = config.at("rows") * features * size_of(shape.element);
  const std::int64_t others = config.at("keys") * (features + outputs) * size_of(shape.element);
  return std::max(is_storage(shape.element) ? std::max(queries, others) : queries + others,
                  config.at("rows") * (std::min<std::int64_t>(outputs, 64) + 8) * 4);
}

SearchSpace space_of(const Problem&) {
  return {{"rows", powers_of_two(kRowsInAWarp, 128)}, {"keys", powers_of_two(16, 128)}};
}

std::string objection(const Problem& problem, const Config& config) {
  return shared_bytes(AttentionShape(problem), config) <= kSharedBytes
             ? ""
             : "the tiles do not fit in shared memory";
}

Config default_of(const Problem& problem, Variant) {
  const AttentionShape shape(problem);
  // Without cp.async, a tile passes through the registers that wide outputs leave.
  const bool crowded = problem.target.sm < 80 && shape.padded(shape.output_axis) > 64;
  Config config{{"rows", std::clamp<std::int64_t>(
                             round_up_to_power_of_two(shape.rows().range().max), kRowsInAWarp, 64)},
                {"keys", is_storage(shape.element) && !crowded ? 64 : 32}};
  while (!objection(problem, config).empty()) config["keys"] /= 2;
  return config;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const AttentionShape shape(writer.problem());
  Schedule schedule =
      write_attention(writer, shape, {16 / size_of(shape.element), 2, 4}, config, body);
  const auto block = static_cast<int>(config.at("rows") / kRowsInAWarp * 32);
  schedule.constants.insert(schedule.constants.end(),
                            {{"kBlock", block},
                             {"kSharedBytes", shared_bytes(shape, config)},
                             {"kOperandWidth", 16 / size_of(shape.element)},
                             {"kPaddedFeatures", shape.padded(shape.feature_axis)},
                             {"kPaddedOutputs", shape.padded(shape.output_axis)}});
  set_phases(schedule, {{shape.batches() * ceil_div(shape.rows(), config.at("rows")), block}});
  return schedule;
}

}  // namespace cuda
}  // namespace

const SkeletonRules kCpuAttentionRules = {cpu::space_of, cpu::default_of, cpu::objection,
                                          cpu::write};
const SkeletonRules kCudaAttentionRules = {cuda::space_of, cuda::default_of, cuda::objection,
                                           cuda::write};

}  // namespace ks
