#include "runtime/program/program.h"

#include <atomic>
#include <optional>
#include <stdexcept>

#include "codegen/descriptor/descriptor.h"
#include "runtime/program/background.h"
#include "runtime/program/frame.h"
#include "runtime/program/job_list.h"
#include "runtime/program/planner.h"
#include "runtime/program/process_counters.h"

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

// An entry for each buffer, which is null unless that is a constant.
std::vector<Memory> upload_constants(const Graph& graph, const Pipeline& pipeline, Device& device) {
  std::vector<Memory> constants;
  for (const Buffer& buffer : pipeline.buffers) {
    Memory& memory = constants.emplace_back();
    if (buffer.role != Buffer::Role::Constant) continue;
    const std::vector<std::byte>& bytes = graph[buffer.index].data->bytes;
    memory = device.allocate(bytes.size());
    device.upload(memory.get(), bytes.data(), bytes.size());
  }
  return constants;
}

}  // namespace

struct Program::State {
  State(std::string descriptor, std::shared_ptr<Device> on, ProgramOptions with);
  State(Graph tensors, Pipeline steps, const Plan& plan, std::shared_ptr<Device> on);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  void set_up();
  void subscribe(std::string descriptor);
  SizedPlan& prepare(Frame& frame, const Call& call);
  SizedPlan& specialize(Frame& frame, const Call& call);
  void raise_queued_fault() const;
  ProgramCounters counters() const;

  const Graph graph;
  const Pipeline pipeline;
  const std::shared_ptr<Device> device;
  const bool is_cuda = device->target().is_cuda();
  const ProgramOptions options;
  Planner planner;
  const std::vector<Memory> constants = upload_constants(graph, pipeline, *device);
  std::vector<std::string> faults;  // Fault k's message is at k - 1.
  FaultWord fault_word;             // On CUDA, if there can be faults.

  FramePool frames;
  std::atomic<bool> was_captured = false;
  std::atomic<std::int64_t> calls = 0;
  std::atomic<std::int64_t> launches = 0;
  std::atomic<int> tuned = 0;
  const CountedProgram counted{[this] { return counters(); }};

  std::optional<JobList> jobs;
  std::optional<Subscription> subscription;
};

Program::State::State(std::string descriptor, std::shared_ptr<Device> on, ProgramOptions with)
    : graph(parse_descriptor(descriptor)),
      pipeline(fuse(graph)),
      device(std::move(on)),
      options(std::move(with)),
      planner(graph, pipeline, *device, options) {
  set_up();
  if (options.store && !options.frozen) subscribe(std::move(descriptor));
}

Program::State::State(Graph tensors, Pipeline steps, const Plan& plan, std::shared_ptr<Device> on)
    : graph(std::move(tensors)),
      pipeline(std::move(steps)),
      device(std::move(on)),
      options{.frozen = true},
      planner(graph, pipeline, *device, options, plan) {
  set_up();
}

void Program::State::set_up() {
  device->free_retired();
  for (const Step& step : pipeline.steps) {
    faults.insert(faults.end(), step.faults.begin(), step.faults.end());
  }
  if (is_cuda && !faults.empty()) fault_word = device->make_fault_word();
}

Program::State::~State() {
  subscription.reset();
  auto resources = std::make_unique<std::vector<std::shared_ptr<const void>>>(planner.modules());
  resources->insert(resources->end(), constants.begin(), constants.end());
  resources->push_back(fault_word.host);
  if (was_captured) {
    keep_until_exit(std::move(resources));  // A CUDA graph may be replayed at any time.
  } else {
    device->retire(std::move(resources));
  }
}

void Program::State::subscribe(std::string descriptor) {
  jobs.emplace(std::move(descriptor), graph.name, pipeline, device->info());
  const std::shared_ptr<const Plan> plan = planner.plan();
  const DimValues opt = graph.opt_dims();
  for (std::size_t step = 0; step < plan->steps.size(); ++step) jobs->note(*plan, step, opt);
  const auto take_jobs = [this](bool with_uses) {
    return jobs->take(*planner.plan(), with_uses ? std::optional(calls.load()) : std::nullopt);
  };
  subscription.emplace(Subscriber{options.store, take_jobs, [this] { planner.adopt_winners(); }});
}

SizedPlan& Program::State::prepare(Frame& frame, const Call& call) {
  make_call_key(graph, call, frame.key());
  while (true) {
    if (!planner.is_current(frame.plan())) frame.set_plan(planner.plan());
    SizedPlan* const known = frame.find();
    SizedPlan& sized = known ? *known : specialize(frame, call);
    const std::vector<std::size_t> lacking = sized.prepare(call);
    if (lacking.empty()) return sized;
    if (device->is_capturing(call.stream)) {
      throw std::runtime_error(
          "misaligned tensors need another kernel, which cannot be loaded while a CUDA graph is "
          "captured: make the same call once before the capture");
    }
    planner.add_general(lacking);
  }
}

SizedPlan& Program::State::specialize(Frame& frame, const Call& call) {
  const DimValues dims = bind_dims(graph, call);
  SizedPlan& sized = frame.remember(SizedPlan(graph, pipeline, *frame.plan(), constants, dims));
  if (jobs) {
    for (std::size_t step = 0; step < pipeline.steps.size(); ++step) {
      if (sized.has_work(step)) jobs->note(*frame.plan(), step, dims);
    }
    ensure_background_thread();
  }
  return sized;
}

void Program::State::raise_queued_fault() const {
  if (!fault_word.host) return;
  const std::atomic_ref<std::int32_t> word(*fault_word.host);
  if (word.load(kRelaxed) == 0) return;
  if (const std::int32_t fault = word.exchange(0)) {
    throw std::invalid_argument(faults.at(fault - 1) + " (in a call that was queued earlier)");
  }
}

ProgramCounters Program::State::counters() const {
  ProgramCounters counts{.kernels = static_cast<int>(pipeline.steps.size()),
                         .compiles = planner.compiles(),
                         .cache_hits = planner.cache_hits(),
                         .tuned = tuned,
                         .launches = launches};
  if (calls == 0) {
    const std::shared_ptr<const Plan> plan = planner.plan();
    for (const PlanStep& step : plan->steps) counts.tuned += is_tuned(step.base_source);
  }
  return counts;
}

Program::Program(std::string descriptor, std::shared_ptr<Device> device, ProgramOptions options)
    : state_(
          std::make_unique<State>(std::move(descriptor), std::move(device), std::move(options))) {}

Program::Program(Graph graph, Pipeline pipeline, const Plan& plan, std::shared_ptr<Device> device)
    : state_(std::make_unique<State>(std::move(graph), std::move(pipeline), plan,
                                     std::move(device))) {}

Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

const Graph& Program::graph() const { return state_->graph; }

const Pipeline& Program::pipeline() const { return state_->pipeline; }

Device& Program::device() const { return *state_->device; }

DimValues Program::infer_dims(std::span<const TensorView> inputs,
                              std::span<const NamedDim> dims) const {
  return bind_input_dims(state_->graph, {.inputs = inputs, .dims = dims});
}

void Program::run(const Call& call) const {
  State& state = *state_;
  state.raise_queued_fault();
  const FramePool::Lease frame = state.frames.take();
  SizedPlan& sized = state.prepare(*frame, call);
  if (state.is_cuda && state.device->is_capturing(call.stream)) state.was_captured = true;

  const Workspace workspace(call.allocator ? *call.allocator : state.device->workspace(),
                            sized.workspace_bytes(), call.stream);
  std::int32_t fault = 0;
  void* const fault_word = call.fault_word ? call.fault_word : state.fault_word.device;
  const SizedPlan::Tally tally =
      state.is_cuda ? sized.launch(workspace.data(), fault_word, nullptr, call.stream)
                    : sized.launch(workspace.data(), &fault, &fault, call.stream);
  state.calls.fetch_add(1, kRelaxed);
  state.launches.fetch_add(tally.launches, kRelaxed);
  state.tuned.store(tally.tuned, kRelaxed);
  if (fault != 0) throw std::invalid_argument(state.faults.at(fault - 1));
}

void Program::synchronize(Stream stream) const {
  state_->device->synchronize(stream);
  state_->raise_queued_fault();
}

void Program::refresh() const {
  if (!state_->options.frozen) state_->planner.adopt_winners();
}

ProgramCounters Program::counters() const { return state_->counters(); }

std::vector<StepReport> Program::report(const DimValues& dims) const {
  if (dims.size() != graph().dims.size()) {
    throw std::invalid_argument("a report needs one value for each of the descriptor's dims");
  }
  const std::shared_ptr<const Plan> plan = state_->planner.plan();
  std::vector<StepReport> reports;
  for (const PlanStep& step : plan->steps) {
    const auto [variant, source] = step.choose(dims);
    reports.push_back({source, variant->config, variant->rendered, variant->code->binary});
  }
  return reports;
}

}  // namespace ks
