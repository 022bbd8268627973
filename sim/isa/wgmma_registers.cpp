// A wgmma's registers are its own from a wgmma.fence until a wait. Before each step that names one,
// this puts a step that checks so. The offset of such a check is the register's number.
#include <map>
#include <optional>
#include <utility>

#include "sim/exec/warp.h"
#include "sim/isa/flow_graph.h"

namespace ks::sim {
namespace {

using Register = WarpgroupMember::Register;

// The mode is whether it is written.
void check_idle(Warp& warp, const Step& step) {
  const Register& use = warp.member().registers[step.offset];
  if (use.group > warp.member().completed && (use.accumulates || step.mode != 0)) {
    warp.fault(step, first_lane(warp.active()), Status::LaunchFailed,
               {"unfinished wgmma: this uses a register of the one on PTX line ", use.wgmma_line,
                ", which has not been committed and waited for"});
  }
}

void access_register(Warp& warp, const Step& step) {
  check_idle(warp, step);
  Register& use = warp.member().registers[step.offset];
  use.fences = warp.member().fences;
  use.access_line = step.line;
}

void hold_register(Warp& warp, const Step& step) {
  WarpgroupMember& member = warp.member();
  Register& use = member.registers[step.offset];
  const bool accumulates = step.mode != 0;
  if (!accumulates || !use.accumulates) check_idle(warp, step);
  if (use.fences == member.fences) {
    warp.fault(step, 0, Status::LaunchFailed,
               {"missing wgmma.fence: there is none since ",
                use.access_line == 0 ? "the kernel began"
                                     : join({"PTX line ", use.access_line, " used its register"})});
  }
  use.group = member.committed + 1;
  use.accumulates = accumulates;
  use.wgmma_line = step.line;
}

// Compilers move and repack such registers in flight, and ptxas gives both names to one register.
void rename_register(Warp& warp, const Step& step) {
  warp.member().registers[step.offset] = warp.member().registers[step.target];
}

using Numbers = std::map<Row, uint32_t>;

// Calls visit(step, source), with the number of the register that it moves, if it does.
template <typename Visit>
void for_each_step(const std::vector<Step>& steps, const Numbers& numbers, Visit visit) {
  bool moves = false;
  for (const Step& step : steps) {
    if (step.instruction_class != kUncounted) moves = step.instruction_class == KERNSMITH_SIM_MOVE;
    std::optional<uint32_t> source;
    for (unsigned i = 0; moves && !source && i < step.sources; ++i) {
      if (const auto found = numbers.find(step.rows[step.results + i]); found != numbers.end())
        source = found->second;
    }
    visit(step, source);
  }
}

Numbers number_held_registers(const std::vector<Step>& steps) {
  Numbers numbers;
  for (const Step& step : steps) {
    for (unsigned i = 0; step.holds_registers && i < step.sources; ++i)
      numbers.try_emplace(step.rows[step.results + i], numbers.size());
  }
  for (size_t known = 0; std::exchange(known, numbers.size()) < numbers.size();) {
    for_each_step(steps, numbers, [&](const Step& step, std::optional<uint32_t> source) {
      for (unsigned i = 0; source && i < step.results; ++i)
        numbers.try_emplace(step.rows[i], numbers.size());
    });
  }
  return numbers;
}

}  // namespace

void guard_wgmma_registers(Kernel& kernel, std::vector<uint32_t>& labels) {
  const Numbers numbers = number_held_registers(kernel.steps);
  if (numbers.empty()) return;
  kernel.wgmma_registers = static_cast<uint32_t>(numbers.size());
  std::vector<Step> steps;
  std::vector<uint32_t> moved_to;
  for_each_step(kernel.steps, numbers, [&](const Step& step, std::optional<uint32_t> source) {
    moved_to.push_back(static_cast<uint32_t>(steps.size()));
    const auto check = [&](Handler run, Row row, bool writes) {
      const auto number = numbers.find(row);
      if (number == numbers.end()) return;
      steps.push_back({.run = run,
                       .guard = step.guard,
                       .guard_flip = step.guard_flip,
                       .mode = writes,
                       .offset = number->second,
                       .target = source.value_or(0),
                       .line = step.line});
    };
    if (source) {
      for (unsigned i = 0; i < step.results; ++i) check(rename_register, step.rows[i], true);
    } else if (step.holds_registers) {
      for (unsigned i = 0; i < step.sources; ++i)
        check(hold_register, step.rows[step.results + i], step.results != 0);
    } else {
      for (unsigned i = 0; i < unsigned{step.results} + step.sources; ++i)
        check(access_register, step.rows[i], i < step.results);
    }
    steps.push_back(step);
  });
  for (uint32_t& label : labels) label = moved_to[label];
  kernel.steps = std::move(steps);
}

}  // namespace ks::sim
