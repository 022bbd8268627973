// Writes the passes of a reduction, and plans its launches.

#include "codegen/schedules/reduction.h"

#include <fmt/format.h>

#include <stdexcept>

#include "codegen/render/prefetch.h"

namespace ks {
namespace {

// A float32 sum of this many equal terms is off by a few parts in a million at worst.
constexpr std::int64_t kRunSteps = 128;

class PassWriter {
 public:
  PassWriter(KernelWriter& writer, const Reduction& reduction, const Config& config)
      : writer_(writer),
        kernel_(writer.kernel()),
        plan_(writer.problem()),
        facts_(kernel_, reduction.layout),
        // Outside its passes, a row is a single lane.
        outer_facts_(reduction.by_rows
                         ? LaneFacts(kernel_, lay_out(kernel_, 1, kernel_.line_axes, {}, {}))
                         : facts_),
        outer_(writer, outer_facts_, false),
        streaming_(config.at("stream") != 0),
        resident_(value_of(config, "resident") != 0),
        split_(reduction.splits != 1),
        prefetching_pass_(value_of(config, "prefetch")) {}

  Code write() {
    for (const Pass& pass : plan_.passes) {
      if (!pass.scans.empty()) start_scans(pass);
      write_pass(pass);
    }
    if (!plan_.once.empty()) {
      FunctorWriter leader(writer_, outer_facts_, false);
      leader.nest_in(outer_, std::vector<bool>(plan_.invariant.size(), true));
      leader.write(plan_.once);
      outer_.code().block("if (sweep.is_leader()) {", leader.code(), "}");
    }
    return outer_.code();
  }

  int accumulators() const { return accumulators_; }
  int reducing_passes() const { return reducing_passes_; }
  bool ends_with_a_walk() const {
    return !plan_.passes.empty() && plan_.passes.back().totals.empty();
  }

 private:
  FunctorWriter begin_pass() {
    FunctorWriter functor(writer_, facts_, streaming_);
    functor.nest_in(outer_, plan_.invariant);
    return functor;
  }

  std::string type_arguments(ValueId id, int ordinal) const {
    const Value& value = kernel_.values[id];
    return fmt::format("Schedule, {}, {}, {}", combiner_name(value.op), name_of(value.dtype),
                       ordinal);
  }

  // Declares an accumulator for the operand of `id`, and feeds it. Returns its name.
  std::string accumulate(FunctorWriter& functor, ValueId id, std::string_view parts) {
    const std::string name = fmt::format("accumulator{}", accumulators_);
    outer_.code().line(
        fmt::format("Accumulator<{}{}> {};", type_arguments(id, accumulators_++), parts, name));
    functor.code().line(
        fmt::format("{}.add(at, {});", name, functor.packet(kernel_.values[id].operands[0])));
    return name;
  }

  void end_reducing_pass(FunctorWriter& functor, const std::vector<std::string>& accumulators) {
    outer_.code().block("if (!sweep.reduce([&](auto at) KS_LAMBDA {", functor.code(),
                        fmt::format("}}, {})) return;", fmt::join(accumulators, ", ")));
    ++reducing_passes_;
  }

  // Each part of a split scan starts from the total of the parts before it.
  void start_scans(const Pass& pass) {
    std::vector<std::string> starts;
    if (split_) {
      FunctorWriter functor = begin_pass();
      for (const ValueId scan : pass.scans)
        starts.push_back(accumulate(functor, scan, ", Parts::kEarlier"));
      end_reducing_pass(functor, starts);
    }
    for (std::size_t i = 0; i < pass.scans.size(); ++i) {
      outer_.code().line(
          fmt::format("Scanner<{}> scanner{}(sweep{});",
                      type_arguments(pass.scans[i], accumulators_ + static_cast<int>(i)), i,
                      split_ ? ", " + starts[i] + ".total()" : ""));
    }
  }

  void write_pass(const Pass& pass) {
    const int width = facts_.layout().width;
    FunctorWriter functor = begin_pass();
    if (&pass - plan_.passes.data() + 1 == prefetching_pass_) {
      const bool has_read_its_row = kernel_.kind == KernelKind::Row && prefetching_pass_ > 1;
      const Lead lead = has_read_its_row ? Lead{kLine, 1} : lead_along_line(facts_.layout());
      functor.code().append(prefetches(writer_, facts_, lead, streaming_));
    }
    if (resident_) {
      for (const ValueId id : pass.reuses) functor.define(id, fmt::format("kept{}[at]", id), width);
      for (const ValueId id : pass.keeps) {
        const std::string_view dtype = name_of(kernel_.values[id].dtype);
        outer_.code().line(fmt::format("Kept<Config, {}> kept{};", dtype, id));
        functor.code().line(
            fmt::format("kept{}[at] = cast<{}>({});", id, dtype, functor.packet(id)));
      }
    }
    for (std::size_t i = 0; i < pass.scans.size(); ++i) {
      const std::string operand = functor.packet(kernel_.values[pass.scans[i]].operands[0]);
      functor.define(pass.scans[i], fmt::format("scanner{}.add(at, {})", i, operand), width);
    }
    std::vector<std::string> accumulators;
    for (const ValueId total : pass.totals) accumulators.push_back(accumulate(functor, total, ""));
    functor.write(pass.effects);

    if (pass.totals.empty()) {
      const std::string_view walk = pass.scans.empty() ? "for_each" : "in_order";
      return outer_.code().block(fmt::format("sweep.{}([&](auto at) KS_LAMBDA {{", walk),
                                 functor.code(), "});");
    }
    end_reducing_pass(functor, accumulators);
    for (std::size_t i = 0; i < accumulators.size(); ++i) {
      outer_.define(pass.totals[i], accumulators[i] + ".total()", outer_facts_.layout().width);
    }
  }

  KernelWriter& writer_;
  const Kernel& kernel_;
  Passes plan_;
  LaneFacts facts_;
  LaneFacts outer_facts_;
  FunctorWriter outer_;
  bool streaming_;
  bool resident_;
  bool split_;
  std::int64_t prefetching_pass_;  // Counted from 1.
  int accumulators_ = 0;
  int reducing_passes_ = 0;
};

// A launch in which `active` teams work on each reduction.
Launch launch_of(const Problem& problem, const Reduction& reduction, const Config& config,
                 const Expr& active) {
  if (!problem.target.is_cuda()) {
    return cpu_launch(config, reduction.count * active,
                      ceil_div(reduction.steps, reduction.splits) * reduction.layout.width);
  }
  const std::int64_t teams = config.at("block") / reduction.team;
  return {reduction.by_rows ? ceil_div(reduction.count * active, teams)
                            : ceil_div(reduction.count, teams) * active,
          static_cast<int>(config.at("block"))};
}

}  // namespace

Schedule write_reduction(KernelWriter& writer, const Config& config, Code& body) {
  const Problem& problem = writer.problem();
  const Reduction reduction(problem, config);
  const Layout& layout = reduction.layout;
  const bool split = reduction.splits != 1;
  const std::int64_t resident =
      value_of(config, "resident") != 0 ? resident_packets(problem, reduction) : 0;
  if (resident > 0 && !writer.guards().at_most(reduction.steps, resident * reduction.team)) {
    throw std::logic_error("a resident reduction needs a guard that it cannot have");
  }

  PassWriter passes(writer, reduction, config);
  const std::string_view form = reduction.by_rows ? "row" : "column";
  body.line(fmt::format("using Schedule = {}Sweep<Config>;", reduction.by_rows ? "Row" : "Column"));
  body.line(split ? "const Split split{Index(args.splits), Index(args.active), Index(args.phase), "
                    "args.scratch};"
                  : "constexpr Split split;");
  body.block(
      fmt::format(
          "for_each_{}<Config>(tasks, {}, {}, split, [&](Schedule& sweep, auto at) KS_LAMBDA {{",
          form, writer.print(layout.lines), lattice_of(writer, layout)),
      passes.write(), "});");
  writer.note_magnitude(reduction.count * reduction.splits);

  const std::int64_t longest =
      ceil_div(ceil_div(reduction.steps, reduction.splits), reduction.team).range().max;
  Schedule schedule{.header = reduction.by_rows ? "row.h" : "column.h",
                    .width = layout.width,
                    .constants = {{"kTail", layout.has_tail()},
                                  {"kUnroll", config.at("unroll")},
                                  {"kStreaming", config.at("stream")},
                                  {"kResident", resident},
                                  {"kSplit", split},
                                  {"kLong", (resident > 0 ? resident : longest) > kRunSteps},
                                  {"kRunSteps", kRunSteps}}};
  if (problem.target.is_cuda()) {
    schedule.constants.emplace_back("kBlock", config.at("block"));
    schedule.constants.emplace_back("kTeam", reduction.team);
  }
  if (!split) {
    schedule.launches = {launch_of(problem, reduction, config, 1)};
    return schedule;
  }

  schedule.scalars = {"splits", "active", "phase"};
  schedule.scratch_bytes = reduction.count * reduction.splits *
                           (reduction.by_rows ? 1 : layout.width) * 8 * passes.accumulators();
  for (int phase = 0; phase <= passes.reducing_passes(); ++phase) {
    const bool walks = phase < passes.reducing_passes() || passes.ends_with_a_walk();
    const Expr active = walks ? reduction.splits : 1;
    schedule.launches.push_back(launch_of(problem, reduction, config, active));
    schedule.launches.back().arguments = {reduction.splits, active, phase};
  }
  return schedule;
}

}  // namespace ks
