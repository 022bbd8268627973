#include "codegen/render/kernel_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <stdexcept>

namespace ks {
namespace {

// Leaves room for a schedule to step a block or a run past the end.
constexpr std::int64_t kMostInt32Index = (std::int64_t{1} << 31) - (1 << 24);

constexpr std::int64_t kLargestTable = 256;

// A bound on every partial sum of `index`, as a size.
Expr magnitude_of(const Expr& index) {
  Expr total = std::abs(index.constant());
  for (Term term : index.terms()) {
    term.coefficient = std::abs(term.coefficient);
    const Expr part = Expr::sum({term});
    total = total + (part.range().min >= 0 ? upper_bound(part)
                                           : max(upper_bound(part), -lower_bound(part)));
  }
  return total;
}

bool is_kept_in_32_bits(const Expr& index, Guards& guards) try {
  return std::abs(static_cast<double>(index.constant())) <= kMostInt32Index &&
         guards.at_most(magnitude_of(index), kMostInt32Index);
} catch (const std::invalid_argument&) {
  return false;  // Even its bound overflows.
}

bool is_plainly_small(const Expr& index) {
  double total = std::abs(static_cast<double>(index.constant()));
  for (const Term& term : index.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const AtomPtr& atom : term.factors) {
      product *= std::max(
          {1.0, -static_cast<double>(atom->range.min), static_cast<double>(atom->range.max)});
    }
    total += product;
  }
  return total <= kMostInt32Index;
}

std::string number(std::int64_t value) {
  if (value == std::numeric_limits<std::int64_t>::min()) return "kMinInteger<int64>";
  return std::to_string(value);
}

}  // namespace

void Code::append(const Code& more) {
  lines_.insert(lines_.end(), more.lines_.begin(), more.lines_.end());
}

void Code::block(std::string open, const Code& body, std::string close) {
  line(std::move(open));
  for (const std::string& inner : body.lines_) line("  " + inner);
  line(std::move(close));
}

std::string Code::text() const {
  std::string text;
  for (const std::string& each : lines_) text.append(each).push_back('\n');
  return text;
}

KernelWriter::KernelWriter(const Problem& problem, Variant variant)
    : whole_(&problem),
      problem_(&problem),
      variant_(variant),
      guards_(problem.sizes, variant == Variant::Guarded),
      dim_names_(dim_names(problem.kernel)) {
  turn_to(problem);
}

void KernelWriter::turn_to(const Problem& problem) {
  problem_ = &problem;
  const std::vector<KernelBuffer>& buffers = kernel().buffers;
  while (alignments_.size() < buffers.size())
    alignments_.push_back(size_of(buffers[alignments_.size()].dtype));
  read_counts_.resize(alignments_.size());
}

std::string KernelWriter::define_config(const Schedule& part) {
  std::string name = fmt::format("Config{}", part_count_++);
  write_config(part, name);
  return name;
}

void KernelWriter::include(std::string_view header) {
  const std::string_view target = problem().target.is_cuda() ? "cuda" : "cpu";
  includes_.line(fmt::format("#include \"{}/schedule/{}\"", target, header));
}

void KernelWriter::write_config(const Schedule& schedule, std::string_view name) {
  const bool cuda = problem().target.is_cuda();
  include(schedule.header);
  Code members;
  const auto define = [&](std::string_view member, std::int64_t value) {
    members.line(fmt::format("static constexpr int {} = {};", member, value));
  };
  define("kWidth", schedule.width);
  for (const auto& [member, value] : schedule.constants) define(member, value);
  if (cuda) define("kResidentBlocks", schedule.resident_blocks);
  configs_.block(fmt::format("struct {} {{", name), members, "};\n");
}

std::string KernelWriter::new_name() { return fmt::format("v{}", names_++); }

int KernelWriter::alignment(int buffer, const Expr& offset, std::int64_t count) {
  const int size = size_of(kernel().buffers[buffer].dtype);
  if (variant_ == Variant::General || !problem().target.is_cuda()) return size;
  const auto useful = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(count)));
  const auto bytes = static_cast<int>(
      size * guards_.multiple_of(offset, std::min<std::int64_t>(useful, kWidestAccess / size)));
  alignments_[buffer] = std::max(alignments_[buffer], bytes);
  return bytes;
}

void KernelWriter::note_read(int buffer, std::int64_t count) {
  read_counts_[buffer] = std::max(read_counts_[buffer], count);
}

void KernelWriter::note_gather(int buffer, const Expr& offset) {
  // A small table stays in the nearest cache.
  if (kernel().buffers[buffer].size.range().max <= kLargestTable) return;
  gathers_[buffer] = offset.uses(AtomKind::Indirect) ? Gather::ByData : Gather::Scattered;
}

std::string KernelWriter::stream_writer_for(const Write& store, std::string type) {
  const std::ptrdiff_t place = &store - kernel().stores.data();
  stream_writer_types_[place] = std::move(type);
  return fmt::format("stream_writer{}", place);
}

std::string KernelWriter::tensor_map(int buffer, TensorMap<Expr> map) {
  const auto in_scratch = scratch_offsets_.find(buffer);
  if (in_scratch != scratch_offsets_.end()) map.offset = map.offset + in_scratch->second;
  tensor_maps_
      .emplace_back(KernelArgument::Kind::TensorMap,
                    in_scratch != scratch_offsets_.end() ? -1 : buffer)
      .map = std::make_shared<const TensorMap<Expr>>(std::move(map));
  return fmt::format("maps[{}]", tensor_maps_.size() - 1);
}

void KernelWriter::note_magnitude(const Expr& index) {
  if (!problem().target.is_cuda() || is_plainly_small(index)) return;
  if (std::count(large_magnitudes_.begin(), large_magnitudes_.end(), index) == 0) {
    large_magnitudes_.push_back(index);
  }
}

std::string KernelWriter::print(const Expr& index, const Speller& variable) {
  note_magnitude(index);
  std::string text;
  for (const Term& term : index.terms()) {
    std::string product = term.coefficient == 1 ? "" : number(term.coefficient);
    for (const AtomPtr& atom : term.factors)
      product += (product.empty() ? "" : " * ") + print_atom(*atom, variable);
    text += (text.empty() ? "" : " + ") + product;
  }
  if (text.empty()) return number(index.constant());
  return index.constant() == 0 ? text : text + " + " + number(index.constant());
}

std::string KernelWriter::print_atom(const Atom& atom, const Speller& variable) {
  if (atom.kind == AtomKind::Dim) {
    return atom.id < kFirstLocalDim ? dim_names_[atom.id]
                                    : fmt::format("local{}", atom.id - kFirstLocalDim);
  }
  if (atom.is_variable()) return variable(atom);
  const std::string left = print(atom.left, variable);
  std::string right = print(atom.right, variable);
  if (atom.kind == AtomKind::Min) return fmt::format("least({}, {})", left, right);
  if (atom.kind == AtomKind::Max) return fmt::format("most({}, {})", left, right);

  const bool divides = atom.kind == AtomKind::FloorDiv;
  const auto divisor = static_cast<std::uint64_t>(atom.right.constant());
  if (atom.right.is_constant() && std::has_single_bit(divisor)) {
    return divides ? fmt::format("(({}) >> {})", left, std::countr_zero(divisor))
                   : fmt::format("(({}) & {})", left, divisor - 1);
  }
  if (atom.right.range().min <= 0) right = fmt::format("most({}, 1)", right);
  return fmt::format("{}{}({}, {})", provably_at_most(0, atom.left) ? "" : "floor_",
                     divides ? "quotient" : "residue", left, right);
}

// A GPU emulates 64-bit arithmetic, so it is worth guarding on sizes that do without.
std::string_view KernelWriter::index_type() {
  if (!problem().target.is_cuda()) return "int64";
  Guards narrow = guards_;
  for (const Expr& index : large_magnitudes_) {
    if (!is_kept_in_32_bits(index, narrow)) return "int64";
  }
  guards_ = std::move(narrow);
  return "int32";
}

std::string KernelWriter::vector_type(std::int64_t width) const {
  const std::vector<Access> accesses = kernel().accesses();
  const auto rank = [&](const Access& access) {
    return std::pair(read_counts_[access.buffer] > 0, kernel().footprint(access, problem().sizes));
  };
  const int buffer =
      std::max_element(accesses.begin(), accesses.end(), [&](const Access& a, const Access& b) {
        return rank(a) < rank(b);
      })->buffer;
  return fmt::format("{}x{}", name_of(kernel().buffers[buffer].dtype),
                     read_counts_[buffer] > 0 ? read_counts_[buffer] : width);
}

RenderedKernel KernelWriter::finish(Schedule schedule, const Code& body) {
  write_config(schedule, "Config");
  // No caller hears of the parts' own buffers.
  alignments_.resize(kernel().buffers.size());
  gathers_.erase(gathers_.lower_bound(static_cast<int>(alignments_.size())), gathers_.end());

  Code args;
  Code locals;
  if (overlaps_) {
    includes_.line("#include \"cuda/schedule/overlap.h\"");
    locals.line("await_earlier_launches();");
  }
  for (std::size_t i = 0; i < kernel().buffers.size(); ++i) {
    const KernelBuffer& buffer = kernel().buffers[i];
    const std::string type =
        fmt::format("{}{}*", buffer.written ? "" : "const ", name_of(buffer.dtype));
    args.line(fmt::format("{} b{};", type, i));
    locals.line(fmt::format("{0} __restrict__ const b{1} = args.b{1};", type, i));
  }
  for (const auto& [store, type] : stream_writer_types_) {
    locals.line(fmt::format("{}::Buffer held{};", type, store));
    locals.line(fmt::format("{0} stream_writer{1}(held{1});", type, store));
  }
  args.line("void* scratch;");
  args.line("int32* fault_word;");
  args.line("int64 first_fault;");
  for (const std::string_view name : schedule.scalars) args.line(fmt::format("int64 {};", name));
  for (const Expr& dim : dim_variables(kernel())) {
    const std::string name = print(dim);
    args.line(fmt::format("int64 {};", name));
    locals.line(fmt::format("const Index {0} = args.{0};", name));
    for (Launch& launch : schedule.launches) launch.arguments.emplace_back(dim);
  }
  const std::vector<KernelArgument> memory = memory_arguments(kernel().buffers.size());
  for (Launch& launch : schedule.launches)
    launch.arguments.insert(launch.arguments.begin(), memory.begin(), memory.end());
  if (!tensor_maps_.empty()) {
    args.line(fmt::format("TensorMap maps[{}];", tensor_maps_.size()));
    locals.line("const TensorMap* const maps = args.maps;");
    for (Launch& launch : schedule.launches)
      launch.arguments.insert(launch.arguments.end(), tensor_maps_.begin(), tensor_maps_.end());
  }

  const std::string_view target = problem().target.is_cuda() ? "cuda" : "cpu";
  Code source;
  source.line(fmt::format("#define KS_INDEX {}", index_type()));
  source.append(includes_);
  if (uses_math_) source.line(fmt::format("#include \"{}/math.h\"", target));
  source.line("\n// The generated kernel.\nnamespace ks {\n");
  source.append(configs_);
  source.block("struct Args {", args, "};\n");
  locals.append(body);
  source.block("KS_INLINE void program(const Args& args, Tasks tasks) {", locals, "}\n");
  source.line(fmt::format("KS_ENTRY_POINT{}(Config, Args, program)\n\n}}  // namespace ks",
                          tensor_maps_.empty() ? "" : "_WITH_MAPS"));
  return {.source = source.text(),
          .launches = std::move(schedule.launches),
          .scratch_bytes = schedule.scratch_bytes,
          .alignments = alignments_,
          .guards = guards_.must_be_zero(),
          .vector_type = vector_type(schedule.width),
          .gathers = gathers_};
}

}  // namespace ks
