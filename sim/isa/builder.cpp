#include "sim/isa/builder.h"

#include <algorithm>
#include <charconv>

#include "sim/base/bytes.h"
#include "sim/device/architecture.h"
#include "sim/isa/decoder.h"
#include "sim/isa/flow_graph.h"

namespace ks::sim {
namespace {

constexpr size_t kMaxSteps = size_t{1} << 21;
constexpr size_t kMaxStatements = size_t{1} << 20;
constexpr size_t kMaxScopeDepth = 512;

[[noreturn]] void reject(int line, Message cause) {
  fail(Status::InvalidPtx, {"PTX line ", line, ": ", join(cause)});
}

// Appends a variable to a window of `size` bytes, and returns its offset.
uint32_t lay_out(const ptx::Variable& variable, uint32_t& size, uint32_t limit,
                 const char* window) {
  const uint64_t offset = round_up(size, variable.alignment);
  const uint64_t end = offset + variable.bytes();
  if (end > limit) {
    reject(variable.line,
           {"the kernel needs ", end, " bytes of ", window, "; the limit is ", limit});
  }
  size = static_cast<uint32_t>(end);
  return static_cast<uint32_t>(offset);
}

Dim3 to_dim3(std::vector<uint64_t> extents) {
  extents.resize(3, 1);
  return {static_cast<uint32_t>(extents[0]), static_cast<uint32_t>(extents[1]),
          static_cast<uint32_t>(extents[2])};
}

// NVRTC widens an aligned load of three words to four. Nothing reads the fourth, so it is no
// overrun, even where the buffer ends before it: 16 aligned bytes never cross into another page.
void drop_padding_of_loads(std::vector<Step>& steps, size_t row_count) {
  std::vector<bool> is_read(row_count);
  for (const Step& step : steps) {
    for (unsigned i = 0; i < step.sources; ++i) is_read[step.rows[step.results + i]] = true;
  }
  for (Step& step : steps) {
    const bool loads_four_words = step.instruction_class == KERNSMITH_SIM_GLOBAL &&
                                  step.bytes == 16 && step.results == 4 && step.sources == 2;
    if (!loads_four_words || is_read[step.rows[3]]) continue;
    std::shift_left(step.rows.begin() + --step.results, step.rows.end(), 1);
    step.padding = 4;
  }
}

}  // namespace

Kernel decode_kernel(const ptx::Module& module, const ptx::Function& entry,
                     const GlobalAddress& global_address) {
  return Builder(module, global_address).build(entry);
}

Builder::Builder(const ptx::Module& module, const GlobalAddress& global_address)
    : module_(module),
      global_address_(global_address),
      is_temporary_(kFirstFreeRow),
      dynamic_shared_base_(new_register()),
      carry_(new_register()) {}

Kernel Builder::build(const ptx::Function& entry) {
  kernel_.name = entry.name;
  frames_.push_back({&entry, 0, 0});
  declare_parameters(entry);
  decode_scope(entry.body);
  kernel_.steps.push_back({.flow = Flow::Exit, .line = entry.line});
  finish(entry);
  return std::move(kernel_);
}

void Builder::declare_parameters(const ptx::Function& entry) {
  Scope& scope = scopes_.emplace_back();
  for (const ptx::Variable& p : entry.parameters) {
    const uint32_t offset = lay_out(p, kernel_.parameter_bytes, kMaxParameterBytes, "parameters");
    kernel_.parameters.push_back({offset, static_cast<uint32_t>(p.bytes())});
    scope.symbols[p.name] = {.kind = Symbol::Variable, .space = Space::Param, .address = offset};
  }
}

void Builder::finish(const ptx::Function& entry) {
  guard_wgmma_registers(kernel_, labels_);
  for (Step& step : kernel_.steps) {
    if (step.flow != Flow::Branch) continue;
    step.target = labels_[step.target];
    kernel_.steps[step.target].is_branch_target = true;
  }
  kernel_.static_shared_bytes =
      static_cast<uint32_t>(round_up(kernel_.static_shared_bytes, dynamic_shared_alignment_));
  kernel_.presets.push_back({dynamic_shared_base_, Preset::Constant, kernel_.static_shared_bytes});

  drop_padding_of_loads(kernel_.steps, kernel_.row_count);
  trace_store_origins(kernel_);
  const FlowGraph graph(kernel_.steps);
  rank_steps(graph, kernel_.steps);
  const uint32_t live_words = allocate_rows(graph, is_temporary_, kernel_);

  if (!entry.required_threads.empty()) kernel_.required_block = to_dim3(entry.required_threads);
  const uint64_t bound = kernel_.required_block.value_or(to_dim3(entry.max_threads)).volume();
  const bool is_bounded = kernel_.required_block || !entry.max_threads.empty();
  kernel_.max_threads = static_cast<uint32_t>(
      is_bounded ? std::clamp<uint64_t>(bound, 1, kMaxThreadsPerBlock) : kMaxThreadsPerBlock);

  // ptxas spills rather than exceed what the launch bounds leave.
  uint64_t budget = entry.max_registers != 0 ? entry.max_registers : kMaxRegistersPerThread;
  if (is_bounded) {
    const uint64_t blocks = std::clamp<uint64_t>(entry.min_blocks, 1, 32);
    budget = std::min(budget, kRegistersPerSm / (round_up(kernel_.max_threads, 128) * blocks));
  }
  if (is_bounded || entry.max_registers != 0)
    kernel_.register_budget = static_cast<uint32_t>(budget / 8 * 8);
  kernel_.registers = static_cast<uint32_t>(std::min<uint64_t>(round_up(live_words, 8), budget));
}

void Builder::decode_scope(const ptx::Scope& scope) {
  // Calls are inlined, so a short source can reach either limit.
  const int line = frames_.back().function->line;
  if (scopes_.size() > kMaxScopeDepth) reject(line, {"calls and scopes are nested too deeply"});
  statements_ += scope.statements.size();
  if (statements_ > kMaxStatements) reject(line, {"the kernel is too large"});
  scopes_.emplace_back();
  for (const auto& statement : scope.statements) {
    if (const auto* label = std::get_if<ptx::Label>(&statement)) {
      scopes_.back().symbols[label->name] = {
          .kind = Symbol::Label, .address = new_label(), .branch_targets = label->branch_targets};
    }
  }
  for (const auto& statement : scope.statements) {
    if (const auto* instruction = std::get_if<ptx::Instruction>(&statement)) {
      if (kernel_.steps.size() > kMaxSteps) reject(instruction->line, {"the kernel is too large"});
      Decoder(*this, *instruction).decode();
    } else if (const auto* label = std::get_if<ptx::Label>(&statement)) {
      place_label(static_cast<uint32_t>(scopes_.back().symbols[label->name].address));
    } else if (const auto* variable = std::get_if<ptx::Variable>(&statement)) {
      if (variable->range != 0) {
        scopes_.back().register_ranges[variable->name] = variable;
      } else if (!scopes_.back().symbols.emplace(variable->name, define(*variable)).second) {
        reject(variable->line, {"'", variable->name, "' is declared twice"});
      }
    } else {
      decode_scope(std::get<ptx::Scope>(statement));
    }
  }
  scopes_.pop_back();
}

Symbol Builder::define(const ptx::Variable& variable) {
  Symbol symbol{.kind = Symbol::Variable, .type = variable.type, .space = variable.space};
  switch (variable.space) {
    case Space::Register:
      symbol.kind = Symbol::Register;
      symbol.rows = {new_register(), variable.type.is_wide() ? new_register() : kZeroRow};
      return symbol;
    case Space::Local:
    case Space::Param:
      symbol.space = Space::Local;
      symbol.address = lay_out(variable, kernel_.local_bytes, kMaxLocalBytes, "local memory");
      return symbol;
    default:
      break;
  }
  if (const auto known = statics_.find(&variable); known != statics_.end()) return known->second;
  if (variable.space != Space::Shared) {
    symbol.address = global_address_(variable.name);
  } else if (variable.elements == 0) {
    symbol.is_dynamic_shared = true;
    dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.alignment);
  } else {
    symbol.address =
        lay_out(variable, kernel_.static_shared_bytes, kDefaultSharedLimit, "static shared memory");
  }
  return statics_[&variable] = symbol;
}

const Symbol* Builder::find_in(Scope& scope, std::string_view name) {
  if (const auto found = scope.symbols.find(name); found != scope.symbols.end()) {
    return &found->second;
  }
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto range = scope.register_ranges.find(name.substr(0, digits));
  uint64_t number = ~uint64_t{0};
  std::from_chars(name.begin() + digits, name.end(), number);
  if (range == scope.register_ranges.end() || number >= range->second->range) return nullptr;
  return &(scope.symbols[name] = define(*range->second));
}

const Symbol* Builder::find(std::string_view name) {
  for (size_t i = scopes_.size(); i-- > frames_.back().first_scope;) {
    if (const Symbol* symbol = find_in(scopes_[i], name)) return symbol;
  }
  for (const ptx::Variable& variable : module_.variables) {
    if (variable.name == name) return &statics_.emplace(&variable, define(variable)).first->second;
  }
  return nullptr;
}

Row Builder::new_register() {
  is_temporary_.push_back(false);
  return kernel_.row_count++;
}

Row Builder::new_temporary() {
  is_temporary_.push_back(true);
  return kernel_.row_count++;
}

Row Builder::preset(Preset::Kind kind, uint32_t value) {
  if (kind == Preset::Constant && value == 0) return kZeroRow;
  const auto [entry, is_new] = presets_.try_emplace({kind, value});
  if (is_new) {
    entry->second = new_register();
    kernel_.presets.push_back({entry->second, kind, value});
  }
  return entry->second;
}

uint32_t Builder::new_label() {
  labels_.push_back(0);
  return static_cast<uint32_t>(labels_.size() - 1);
}

void Builder::place_label(uint32_t label) {
  labels_[label] = static_cast<uint32_t>(kernel_.steps.size());
}

const ptx::Function* Builder::function(std::string_view name) const {
  for (const ptx::Function& candidate : module_.functions) {
    if (candidate.name == name && !candidate.is_kernel) return &candidate;
  }
  return nullptr;
}

void Builder::inline_call(const ptx::Function& callee, const std::vector<Symbol>& actuals) {
  for (const Frame& frame : frames_) {
    if (frame.function == &callee) {
      reject(callee.line, {callee.name, " is recursive, which the simulator does not support"});
    }
  }
  frames_.push_back({&callee, scopes_.size(), new_label()});
  Scope& formals = scopes_.emplace_back();
  auto actual = actuals.begin();
  for (const ptx::Variable& result : callee.results) formals.symbols[result.name] = *actual++;
  for (const ptx::Variable& input : callee.parameters) formals.symbols[input.name] = *actual++;
  decode_scope(callee.body);
  place_label(return_label());
  scopes_.pop_back();
  frames_.pop_back();
}

}  // namespace ks::sim
