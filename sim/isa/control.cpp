// Branches, calls and barriers.
#include "sim/exec/block.h"
#include "sim/isa/decoder.h"
#include "sim/isa/system_calls.h"

namespace ks::sim {
namespace {

Step& emit_branch(Decoder& d, uint64_t label) {
  Step& step = d.emit(nullptr, {}, {});
  step.flow = Flow::Branch;
  step.target = static_cast<uint32_t>(label);
  return step;
}

const Symbol& label_named(Decoder& d, std::string_view name) {
  const Symbol* label = d.builder().find(name);
  if (label == nullptr || label->kind != Symbol::Label) d.reject({"'", name, "' is not a label"});
  return *label;
}

void decode_branch(Decoder& d) {
  d.take("uni");
  emit_branch(d, label_named(d, d.operand(0).name).address);
}

bool same(u32 a, u32 b) { return a == b; }

void miss_jump_table(Warp& warp, const Step& step) {
  warp.fault(step, first_lane(warp.active()), Status::IllegalInstruction,
             {"the index is outside the jump table"});
}

// A jump table becomes a chain of tests.
void decode_indexed_branch(Decoder& d) {
  d.take_one({"idx"});
  d.take("uni");
  const uint32_t after = d.builder().new_label();
  emit_branch(d, after).guard_flip ^= kAllLanes;
  const Value index = d.read(0, kU32);
  u32 position = 0;
  for (const ptx::Operand& target : label_named(d, d.operand(1).name).branch_targets) {
    const Value chosen = d.apply(lanewise<same>, {index, d.constant(position++)});
    Step& branch = emit_branch(d, label_named(d, target.name).address);
    branch.guard = chosen.low;
    branch.guard_flip = 0;
  }
  d.emit(miss_jump_table, {}, {});
  d.builder().place_label(after);
}

void decode_exit(Decoder& d) { d.emit(nullptr, {}, {}).flow = Flow::Exit; }

void decode_return(Decoder& d) {
  d.take("uni");
  if (!d.builder().in_call()) return decode_exit(d);
  emit_branch(d, d.builder().return_label());
}

void trap(Warp& warp, const Step& step) {
  warp.fault(step, first_lane(warp.active()), Status::LaunchFailed, {"the kernel trapped"});
}

void decode_call(Decoder& d) {
  d.take("uni");
  Builder& builder = d.builder();
  const size_t name_index = d.operand(0).kind == ptx::Operand::List ? 1 : 0;
  const std::string_view name = d.operand(name_index).name;
  std::vector<Symbol> actuals;  // results, then arguments
  for (size_t i = 0; i < d.operand_count() && i <= name_index + 1; ++i) {
    for (const ptx::Operand& item : d.operand(i).items) {
      const Symbol* actual = builder.find(item.name);
      d.expect(actual != nullptr && actual->kind == Symbol::Variable,
               "arguments in .param variables");
      actuals.push_back(*actual);
    }
  }

  const ptx::Function* callee = builder.function(name);
  if (callee == nullptr) return emit_system_call(d, name, actuals);
  d.expect(actuals.size() == callee->results.size() + callee->parameters.size(),
           "as many arguments as the function has parameters");
  // Lanes that the guard holds back jump over the body.
  const uint32_t after = builder.new_label();
  emit_branch(d, after).guard_flip ^= kAllLanes;
  builder.inline_call(*callee, actuals);
  builder.place_label(after);
}

void decode_warp_barrier(Decoder& d) {
  d.take_one({"sync"});
  const Row members = d.read(0, kB32).low;
  Step& step = d.emit(nullptr, {}, {});
  step.flow = Flow::WarpBarrier;
  step.members = members;
}

void decode_barrier(Decoder& d) {
  if (d.take("warp")) return decode_warp_barrier(d);
  d.take("cta");
  int mode = d.take_one({"sync", "arrive", "red"});
  const bool reduces = mode == static_cast<int>(BarrierMode::Count);
  std::vector<Row> results;
  Value predicate;
  if (reduces) {
    mode += d.take_one({"popc", "and", "or"});
    results.push_back(d.destination(d.operand(0), d.take_type()).low);
    predicate = d.read(d.operand_count() - 1, kPred);
  }
  const size_t first = results.size();
  const Value number = d.read(first, kU32);
  const Value count = d.operand_count() > 2 * first + 1 ? d.read(first + 1, kU32) : Value{};
  Step& step = d.emit(nullptr, results, {number.low, count.low, predicate.low});
  step.flow = Flow::Barrier;
  step.mode = static_cast<uint8_t>(mode);
  step.aligned = d.take("aligned") || d.opcode() == "bar";
}

void decode_sleep(Decoder& d) { d.read(0, d.take_integer_type()); }

void await_prerequisites(Warp& warp, const Step& /*step*/) {
  warp.block().await_prerequisites(warp.index(), warp.active());
}

void launch_dependents(Warp& warp, const Step& /*step*/) { warp.block().launch_dependents(); }

void decode_grid_dependency(Decoder& d) {
  d.emit(d.take_one({"wait", "launch_dependents"}) == 0 ? await_prerequisites : launch_dependents,
         {}, {});
}

}  // namespace

std::span<const Opcode> control_opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"bra", decode_branch, KERNSMITH_SIM_CONTROL},
      {"brx", decode_indexed_branch, KERNSMITH_SIM_CONTROL},
      {"call", decode_call, KERNSMITH_SIM_CONTROL},
      {"ret", decode_return, KERNSMITH_SIM_CONTROL},
      {"exit", decode_exit, KERNSMITH_SIM_CONTROL},
      {"trap", [](Decoder& d) { d.emit(trap, {}, {}); }, KERNSMITH_SIM_CONTROL},
      {"nanosleep", decode_sleep, KERNSMITH_SIM_CONTROL},
      {"griddepcontrol", decode_grid_dependency, KERNSMITH_SIM_CONTROL, 90},
      {"bar", decode_barrier, KERNSMITH_SIM_BARRIER},
      {"barrier", decode_barrier, KERNSMITH_SIM_BARRIER},
  };
  return kOpcodes;
}

}  // namespace ks::sim
