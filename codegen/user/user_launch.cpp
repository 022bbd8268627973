#include "codegen/user/user_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <stdexcept>

#include "codegen/descriptor/size_parser.h"
#include "codegen/descriptor/spelling.h"

namespace ks {
namespace {

constexpr std::int64_t kMostThreadsInABlock = 1024;
constexpr std::array<std::int64_t, 3> kLargestBlock = {1024, 1024, 64};
constexpr std::array<std::int64_t, 3> kLargestGrid = {INT_MAX, 65535, 65535};
constexpr std::array<std::int64_t, 3> kLargestCluster = {8, 8, 8};
constexpr std::int64_t kMostCpuThreads = 4096;

// Kernels cast their pointers to wider types without saying so, since allocations allow it.
constexpr int kAssumedAlignment = 16;
constexpr std::int64_t kLargestAlignment = 256;

Expr parse_at_its_place(const Formula& formula, const descriptor::FindDim& find) try {
  return descriptor::parse_formula(formula.text, find);
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(fmt::format("{}: {}", formula.place, error.what()));
}

Expr size_named(const std::string& name, const UserKernel& kernel, std::span<const Expr> sizes) {
  const auto dim = std::ranges::find(kernel.dims, name, &Dim::name);
  if (dim != kernel.dims.end()) return sizes[dim - kernel.dims.begin()];
  std::vector<std::string_view> names;
  for (const Parameter& parameter : kernel.file.space) names.push_back(parameter.name);
  for (const Dim& other : kernel.dims) names.push_back(other.name);
  throw std::invalid_argument(descriptor::unknown_name("parameter or dim", name, names));
}

class LaunchWriter {
 public:
  LaunchWriter(const UserKernel& kernel, const Config& config, std::span<const Expr> sizes,
               const DimValues& dims)
      : kernel_(kernel), file_(kernel.file), config_(config), sizes_(sizes), dims_(dims) {}

  UserLaunch write(const Target& target) && {
    for (const auto* conditions : {&file_.restrictions, &file_.guards}) {
      for (const Formula& condition : *conditions) {
        const Expr truth = value(condition);
        require(1 - min(max(truth, -truth), 1), condition, "is false");
      }
    }
    file_.target == Target::Kind::Cuda ? write_cuda_grid(target) : write_cpu_grid();
    for (const KernelFile::Argument& argument : file_.arguments)
      launch_.arguments.push_back(slot_for(argument));
    for (const UserKernel::Tensor& tensor : kernel_.tensors)
      result_.alignments.push_back(alignment_of(tensor));
    return std::move(result_);
  }

 private:
  Expr value(const Formula& formula) const { return evaluate(formula, kernel_, config_, sizes_); }

  void require(const Expr& zero, const Formula& formula, std::string_view complaint) {
    if (zero.range() == Range{0, 0}) return;
    result_.conditions.push_back({zero, fmt::format("{}: {} {}", formula.place,
                                                    descriptor::quote(formula.text), complaint)});
  }

  Expr within(const Formula& formula, std::int64_t least, std::int64_t most) {
    Expr size = value(formula);
    const Range range = size.range();
    if (range.min < least)
      require(min(size - least, 0), formula, fmt::format("is below {}", least));
    if (range.max > most) require(max(size - most, 0), formula, fmt::format("is above {}", most));
    return size;
  }

  // Out of its range, it is behind a condition that fails, and any value will do.
  int fixed(const Formula& formula, std::int64_t least, std::int64_t most) {
    const Expr size = within(formula, least, most);
    const std::int64_t now = size.evaluate(dims_);
    if (!size.is_constant()) require(size - now, formula, fmt::format("is not {}", now));
    return static_cast<int>(std::clamp(now, least, most));
  }

  Xyz<int> fixed_extents(const std::vector<Formula>& formulas, std::span<const std::int64_t> most,
                         std::int64_t most_in_all) {
    std::array extents = {1, 1, 1};
    for (std::size_t k = 0; k < formulas.size(); ++k) extents[k] = fixed(formulas[k], 1, most[k]);
    const Xyz<int> all(extents[0], extents[1], extents[2]);
    if (all.count() <= most_in_all) return all;
    require(1, formulas.back(), fmt::format("makes {} in all, above {}", all.count(), most_in_all));
    return 1;
  }

  void write_cuda_grid(const Target& target) {
    std::array<Expr, 3> blocks = {1, 1, 1};
    for (std::size_t k = 0; k < file_.grid.size(); ++k)
      blocks[k] = within(file_.grid[k], INT64_MIN, kLargestGrid[k]);
    launch_.tasks = {blocks[0], blocks[1], blocks[2]};
    launch_.threads = fixed_extents(file_.block, kLargestBlock, kMostThreadsInABlock);
    launch_.cluster = fixed_extents(file_.cluster, kLargestCluster, kLargestCluster[0]);
    if (launch_.cluster.count() > 1 && target.sm < 90) require(1, file_.cluster[0], "needs sm_90");
    const std::array cluster = {launch_.cluster.x, launch_.cluster.y, launch_.cluster.z};
    for (std::size_t k = 0; k < file_.cluster.size(); ++k)
      require(mod(blocks[k], cluster[k]), file_.cluster[k], "does not divide the grid");
    if (!file_.shared_bytes) return;
    // With no fallback, it is the launch that fails on a smaller GPU.
    const std::int64_t most = (kernel_.has_fallback() ? target : kRoomiestGpu).shared_bytes;
    launch_.shared_bytes = min(within(*file_.shared_bytes, 0, most), most);
  }

  void write_cpu_grid() {
    launch_.tasks = value(file_.grid[0]);
    if (file_.tile) launch_.tile = value(*file_.tile);
    launch_.threads = file_.threads ? fixed(*file_.threads, 0, kMostCpuThreads) : 0;
  }

  // A parameter reads the low bytes of its slot, so Int64 carries any integer, and any literal.
  KernelArgument slot_for(const KernelFile::Argument& argument) {
    using Kind = KernelArgument::Kind;
    const Formula& formula = argument.value;
    if (argument.kind == KernelFile::Argument::Kind::Tensor)
      return KernelArgument(Kind::Binding, kernel_.binding_of(formula.text));
    if (argument.kind == KernelFile::Argument::Kind::Scratch) {
      result_.scratch_bytes = value(formula);
      return KernelArgument(Kind::Scratch);
    }
    if (argument.literal) return static_cast<std::int64_t>(argument.literal->bits());
    if (argument.dtype == DType::Float32) return KernelArgument(Kind::Float32, value(formula));
    if (argument.dtype == DType::Float64) return KernelArgument(Kind::Float64, value(formula));
    const int bits = std::min(info(argument.dtype).precision, 63);
    const auto most = static_cast<std::int64_t>((std::uint64_t{1} << bits) - 1);
    return within(formula, is_a(argument.dtype, kSigned) ? -most - 1 : 0, most);
  }

  int alignment_of(const UserKernel::Tensor& tensor) {
    const int element = size_of(tensor.dtype);
    const auto stated = file_.alignments.find(tensor.name);
    if (stated == file_.alignments.end())
      return kernel_.has_fallback() ? kAssumedAlignment : element;
    const std::int64_t bytes = fixed(stated->second, 1, INT_MAX);
    // No type needs more than the power of two in its size.
    return static_cast<int>(std::clamp<std::int64_t>(bytes & -bytes, element, kLargestAlignment));
  }

  const UserKernel& kernel_;
  const KernelFile& file_;
  const Config& config_;
  std::span<const Expr> sizes_;
  const DimValues& dims_;
  UserLaunch result_;
  Launch& launch_ = result_.launch;
};

}  // namespace

Expr evaluate(const Formula& formula, const UserKernel& kernel, const Config& config,
              std::span<const Expr> sizes) {
  return parse_at_its_place(formula, [&](const std::string& name) {
    const auto parameter = config.find(name);
    return parameter != config.end() ? Expr(parameter->second) : size_named(name, kernel, sizes);
  });
}

std::vector<std::string> parameters_in(const Formula& formula, const UserKernel& kernel) {
  std::vector<std::string> names;
  parse_at_its_place(formula, [&](const std::string& name) {
    const auto parameter = kernel.file.defaults.find(name);
    if (parameter == kernel.file.defaults.end()) return size_named(name, kernel, kernel.sizes);
    names.push_back(name);
    return Expr(parameter->second);
  });
  return names;
}

UserLaunch launch_of(const UserKernel& kernel, const Config& config, const Target& target,
                     std::span<const Expr> sizes, const DimValues& dims) {
  return LaunchWriter(kernel, config, sizes, dims).write(target);
}

}  // namespace ks
