#include "runtime/program/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <stdexcept>

#include "runtime/compile/progress.h"
#include "runtime/program/all_threads.h"
#include "runtime/program/dispatcher.h"
#include "runtime/program/process_counters.h"
#include "runtime/program/staged_swaps.h"
#include "runtime/support/threads.h"
#include "runtime/user/translation.h"

namespace ks {
namespace {

// Reachable, so that a host's leak checker does not report it.
void keep_until_exit(std::shared_ptr<const void> resources) {
  struct Kept {
    std::shared_ptr<const void> resources;
    const Kept* earlier = nullptr;
  };
  static std::atomic<const Kept*> latest;
  auto* const kept = new Kept{std::move(resources)};
  kept->earlier = latest.exchange(kept);
}

constexpr auto kRelaxed = std::memory_order_relaxed;

// A call's workspace.
class Workspace {
 public:
  Workspace(Allocator& allocator, std::size_t bytes, Stream stream)
      : allocator_(allocator),
        stream_(stream),
        block_(bytes > 0 ? allocator.allocate(bytes, stream) : nullptr) {
    if (bytes > 0 && !block_) throw std::runtime_error("the allocator gave no workspace");
    if (reinterpret_cast<std::uintptr_t>(block_) % 256 != 0) {
      allocator.release(block_, stream);
      throw std::invalid_argument("the allocator gave a block that is not aligned to 256 bytes");
    }
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    if (block_) allocator_.release(block_, stream_);
  }

  std::byte* data() const { return static_cast<std::byte*>(block_); }

 private:
  Allocator& allocator_;
  Stream stream_;
  void* block_;
};

ProgramParts parts_of(std::string descriptor, const Target& target, ProgramOptions options,
                      Constants& constants) {
  auto [graph, pipeline] = translate(descriptor, std::exchange(options.kernels, {}), target);
  if (auto* values = std::get_if<ConstantValues>(&constants)) check_constants(graph, *values);
  return {std::make_shared<const std::string>(std::move(descriptor)), std::move(graph),
          std::move(pipeline), std::move(options)};
}

ProgramParts parts_of(Graph graph, Pipeline pipeline, Constants& constants) {
  if (auto* values = std::get_if<ConstantValues>(&constants)) check_constants(graph, *values);
  return {nullptr, std::move(graph), std::move(pipeline), {.frozen = true}};
}

StepReport report_of(const StepVariant& variant, ConfigSource source) {
  return {source, variant.config, variant.rendered, variant.code->binary};
}

// A list that only grows, so that calls read it with no lock.
struct DispatcherNode {
  template <typename... Arguments>
  explicit DispatcherNode(Arguments&&... arguments)
      : dispatcher(std::forward<Arguments>(arguments)...) {}
  ~DispatcherNode() { delete next.load(); }

  Dispatcher dispatcher;
  std::atomic<DispatcherNode*> next = nullptr;
};

}  // namespace

struct Program::State {
  State(std::string descriptor, std::shared_ptr<Device> on, ProgramOptions with,
        Constants constants);
  State(Graph tensors, Pipeline steps, const Plan& plan, RepackingCode code,
        std::shared_ptr<Device> on, Constants constants);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  void set_up(const Constants& constants);
  Dispatcher& callers_dispatcher();
  std::unique_ptr<DispatcherNode> plan_for(int threads);
  void raise_queued_fault() const;
  ProgramCounters counters();

  const std::shared_ptr<Device> device;
  const bool is_cuda = device->target().is_cuda();
  ProgramParts parts;
  RepackingBuild repacking;
  bool can_run = false;
  std::unique_ptr<DispatcherNode> first;  // Others follow as callers bring other thread counts.
  std::vector<std::string> faults;        // Fault k's message is at k - 1.
  FaultWord fault_word;                   // On CUDA, if there can be faults.

  std::atomic<bool> was_captured = false;
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> fallbacks = 0;
  std::atomic<int> tuned = 0;
  std::optional<CountedProgram> counted;
};

Program::State::State(std::string descriptor, std::shared_ptr<Device> on, ProgramOptions with,
                      Constants constants)
    : device(std::move(on)),
      parts(parts_of(std::move(descriptor), device->target(), std::move(with), constants)) {
  const auto compile = [&](std::size_t part, const std::stop_token& /*stop*/) {
    if (part == 0) {
      first = std::make_unique<DispatcherNode>(parts, device);
    } else {
      repacking =
          build_repacking(parts.pipeline.repacking, device->target(), parts.graph.opt_dims(),
                          device->compiler(), parts.options.store.get());
    }
  };
  parts.pipeline.repacking.empty() ? compile(0, {}) : run_in_parallel(2, compile);
  set_up(constants);
}

Program::State::State(Graph tensors, Pipeline steps, const Plan& plan, RepackingCode code,
                      std::shared_ptr<Device> on, Constants constants)
    : device(std::move(on)),
      parts(parts_of(std::move(tensors), std::move(steps), constants)),
      repacking{std::move(code)},
      first(std::make_unique<DispatcherNode>(parts, device, plan)) {
  set_up(constants);
}

void Program::State::set_up(const Constants& constants) {
  device->free_retired();
  if (const auto* values = std::get_if<ConstantValues>(&constants)) {
    parts.constants = bind_constants(parts.graph, parts.pipeline, *device, *values, repacking.code);
  } else if (const auto* image = std::get_if<ConstantImage>(&constants)) {
    parts.constants = bind_constants(parts.graph, parts.pipeline, *device, *image);
  }
  can_run = !std::holds_alternative<NoConstants>(constants);
  for (const Step& step : parts.pipeline.steps) {
    faults.insert(faults.end(), step.faults.begin(), step.faults.end());
  }
  if (is_cuda && !faults.empty()) fault_word = device->make_fault_word();
  counted.emplace([this] { return counters(); });
}

Program::State::~State() {
  first->dispatcher.unsubscribe();
  auto resources = std::make_unique<std::vector<std::shared_ptr<const void>>>(
      first->dispatcher.planner().modules());
  resources->insert(resources->end(), parts.constants.begin(), parts.constants.end());
  resources->push_back(fault_word.host);
  if (was_captured) {
    keep_until_exit(std::move(resources));  // A CUDA graph may be replayed at any time.
  } else {
    device->retire(std::move(resources));
  }
  device->workspace().trim();
}

Dispatcher& Program::State::callers_dispatcher() {
  // A bundle's launches take their caller's threads as they are.
  if (is_cuda || !parts.descriptor) return first->dispatcher;
  const int threads = device->callers_processors();
  DispatcherNode* node = first.get();
  std::unique_ptr<DispatcherNode> made;
  while (node->dispatcher.processors() != threads) {
    DispatcherNode* next = node->next.load();
    if (!next) {
      if (!made) made = plan_for(threads);
      if (node->next.compare_exchange_strong(next, made.get())) next = made.release();
    }
    node = next;
  }
  return node->dispatcher;
}

std::unique_ptr<DispatcherNode> Program::State::plan_for(int threads) {
  const std::shared_ptr<Device> cpu = open_device("cpu", threads);
  if (!parts.options.frozen && !parts.options.force) {
    return std::make_unique<DispatcherNode>(parts, cpu);
  }
  // Other configs could sum in another order.
  return std::make_unique<DispatcherNode>(
      parts, cpu,
      on_all_threads(*first->dispatcher.planner().plan(), parts.graph, parts.pipeline,
                     device->target()));
}

void Program::State::raise_queued_fault() const {
  if (!fault_word.host) return;
  const std::atomic_ref<std::int32_t> word(*fault_word.host);
  if (word.load(kRelaxed) == 0) return;
  if (const std::int32_t fault = word.exchange(0)) {
    throw std::invalid_argument(faults.at(fault - 1) + " (in a call that was queued earlier)");
  }
}

ProgramCounters Program::State::counters() {
  const std::vector<Step>& steps = parts.pipeline.steps;
  const auto in_reserve = std::ranges::count(steps, Step::Role::Fallback, &Step::role);
  ProgramCounters counts{.kernels = static_cast<int>(std::ssize(steps) - in_reserve),
                         .compiles = repacking.compiles,
                         .cache_hits = repacking.cache_hits,
                         .tuned = tuned,
                         .launches = launches,
                         .fallbacks = fallbacks};
  std::int64_t calls = 0;
  for (DispatcherNode* node = first.get(); node; node = node->next) {
    counts.compiles += node->dispatcher.planner().compiles();
    counts.cache_hits += node->dispatcher.planner().cache_hits();
    calls += node->dispatcher.calls();
  }
  if (calls == 0) {
    const std::shared_ptr<const Plan> plan = first->dispatcher.planner().plan();
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].role != Step::Role::Fallback)
        counts.tuned += is_tuned(plan->kernel_of(i).base_source);
    }
  }
  return counts;
}

Program::Program(std::string descriptor, std::shared_ptr<Device> device, ProgramOptions options,
                 Constants constants)
    : state_(std::make_unique<State>(std::move(descriptor), std::move(device), std::move(options),
                                     std::move(constants))) {}

Program::Program(Graph graph, Pipeline pipeline, const Plan& plan, RepackingCode repacking,
                 std::shared_ptr<Device> device, Constants constants)
    : state_(std::make_unique<State>(std::move(graph), std::move(pipeline), plan,
                                     std::move(repacking), std::move(device),
                                     std::move(constants))) {}

Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

const Graph& Program::graph() const { return state_->parts.graph; }

const Pipeline& Program::pipeline() const { return state_->parts.pipeline; }

Device& Program::device() const { return *state_->device; }

DimValues Program::infer_dims(std::span<const TensorView> inputs,
                              std::span<const NamedDim> dims) const {
  return bind_input_dims(graph(), {.inputs = inputs, .dims = dims});
}

void Program::run(const Call& call) const {
  State& state = *state_;
  if (!state.can_run) throw std::logic_error("a program that lacks its constants is run");
  state.raise_queued_fault();
  if (state.is_cuda) advance_swaps(*state.device, call.stream);
  Dispatcher& dispatcher = state.callers_dispatcher();
  const FramePool::Lease frame = dispatcher.take_frame();
  SizedPlan& sized = dispatcher.prepare(*frame, call);
  if (state.is_cuda && state.device->is_capturing(call.stream)) state.was_captured = true;

  const Workspace workspace(call.allocator ? *call.allocator : state.device->workspace(),
                            sized.workspace_bytes(), call.stream);
  std::int32_t fault = 0;
  void* const fault_word = call.fault_word ? call.fault_word : state.fault_word.device;
  const SizedPlan::Tally tally =
      state.is_cuda ? sized.launch(workspace.data(), fault_word, nullptr, call.stream)
                    : sized.launch(workspace.data(), &fault, &fault, call.stream);
  state.launches.fetch_add(tally.launches, kRelaxed);
  if (tally.fallbacks > 0) state.fallbacks.fetch_add(tally.fallbacks, kRelaxed);
  state.tuned.store(tally.tuned, kRelaxed);
  if (fault != 0) throw std::invalid_argument(state.faults.at(fault - 1));
}

void Program::synchronize(Stream stream) const {
  state_->device->synchronize(stream);
  if (state_->is_cuda) advance_swaps(*state_->device, stream);
  state_->raise_queued_fault();
}

void Program::refresh() const {
  if (!state_->parts.options.frozen) state_->callers_dispatcher().planner().adopt_winners();
}

ProgramCounters Program::counters() const { return state_->counters(); }

std::vector<StepReport> Program::report(const DimValues& dims) const {
  if (dims.size() != graph().dims.size()) {
    throw std::invalid_argument("a report needs one value for each of the descriptor's dims");
  }
  const std::shared_ptr<const Plan> plan = state_->callers_dispatcher().planner().plan();
  std::vector<StepReport> reports;
  for (const PlanStep& step : plan->steps) {
    const auto [variant, source] = plan->kernels[step.kernel].choose(dims);
    reports.push_back(report_of(*variant, source));
  }
  return reports;
}

std::vector<StepReport> Program::report_repacking() const {
  std::vector<StepReport> reports;
  for (const auto& variant : state_->repacking.code) {
    reports.push_back(report_of(*variant, ConfigSource::Default));
  }
  return reports;
}

ConstantImage Program::constant_image() const {
  return image_of(graph(), pipeline(), device(), state_->parts.constants);
}

Memory Program::state(std::string_view name) const {
  for (std::size_t i = 0; i < pipeline().buffers.size(); ++i) {
    const Buffer& buffer = pipeline().buffers[i];
    if (buffer.role != Buffer::Role::Input) continue;
    const Input& input = graph().inputs[buffer.index];
    if (input.name == name && input.constant && input.updated != kNoNode)
      return state_->parts.constants[i];
  }
  throw std::invalid_argument(fmt::format("the program has no state '{}'", name));
}

std::vector<Program> compile_together(std::span<const ProgramSource> sources,
                                      const ProgramOptions& options) {
  const CompileProgress progress;
  std::vector<std::optional<Program>> compiled(sources.size());
  run_in_parallel(sources.size(), [&](std::size_t i, const std::stop_token& /*stop*/) {
    compiled[i].emplace(sources[i].descriptor, sources[i].device, options);
  });
  std::vector<Program> programs;
  for (std::optional<Program>& program : compiled) programs.push_back(std::move(program).value());
  return programs;
}

}  // namespace ks
