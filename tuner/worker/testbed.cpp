#include "tuner/worker/testbed.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "codegen/ir/kernel.h"
#include "codegen/reference/blindness.h"
#include "codegen/user/user_kernel.h"
#include "runtime/support/digest.h"
#include "tuner/worker/late_writer.h"
#include "tuner/worker/packed_buffers.h"

namespace ks {
namespace {

constexpr std::size_t kMostLoaded = 8;  // Enough for all finalists.
constexpr std::uint8_t kScratchPoison = 0xff;
constexpr double kWarmUpSeconds = 1e-3;
constexpr double kShortestCpuSample = 2e-4;

constexpr std::string_view kAdviceOnZeroing =
    ". If it adds to an output, list that under \"zeroed\"";

int runs_to_fill(double seconds, double one_run, int most) {
  return static_cast<int>(std::clamp(seconds / std::max(one_run, 1e-9), 1.0, 1.0 * most));
}

}  // namespace

Testbed::Testbed(Device& device, const Pipeline& pipeline, int step, DimValues dims,
                 std::span<const int> alignments)
    : device_(device),
      pipeline_(pipeline),
      step_(pipeline.steps.at(step)),
      dims_(std::move(dims)),
      fault_(device.make_fault_word()) {
  for (const Binding& binding : step_.bindings) {
    Buffer buffer = pipeline.buffers[binding.buffer];
    if (buffer.role == Buffer::Role::Packed) {
      buffer = {.dtype = DType::UInt8, .shape = {pipeline.packed[buffer.index]}, .strides = {1}};
    }
    const int offset = alignments.empty() ? 0 : alignments[addresses_.size()];
    const auto entry = buffers_.try_emplace(binding.buffer, device, buffer, dims_, offset).first;
    addresses_.push_back(entry->second.data());
  }
}

void Testbed::use(std::vector<Fixture> fixtures, std::span<const Binary> repacking) {
  const std::vector<Binding>& bindings = step_.bindings;
  for (Fixture& fixture : fixtures) {
    for (auto& [id, buffer] : buffers_) buffer.add_pass();
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      if (bindings[i].after == kNoNode) continue;
      if (fixture.after.at(i).known.empty()) {
        unknown_.push_back(i);
        reference_ = fixture.reference;
      } else {
        expect(i, fixture.reference, std::move(fixture.after[i]));
      }
    }
    const reference::NodeValues& given = fixture.reference->given();
    const auto packed = packed_buffers(device_, pipeline_, step_, dims_, repacking, given);
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      const Buffer& buffer = pipeline_.buffers[bindings[i].buffer];
      if (buffer.role == Buffer::Role::Packed) {
        buffers_.at(bindings[i].buffer).starts_with(packed.at(buffer.index));
      } else {
        set_start(i, given);
      }
    }
    ++passes_;
  }
}

void Testbed::expect(std::size_t binding, const std::shared_ptr<SlabReference>& reference,
                     Expectation expected) {
  const auto& [buffer, before, after] = step_.bindings[binding];
  const auto tolerance =
      step_.tolerances.empty() ? std::nullopt : std::optional(step_.tolerances[binding]);
  buffers_.at(buffer).must_give({reference, after, std::move(expected), tolerance});
}

void Testbed::set_start(std::size_t binding, const reference::NodeValues& given) {
  const auto& [id, before, after] = step_.bindings[binding];
  const Buffer& buffer = pipeline_.buffers[id];
  if (before != kNoNode) {
    buffers_.at(id).starts_with(given.at(before));
  } else if (step_.kernel->user && step_.kernel->user->tensors[binding].is_zeroed) {
    buffers_.at(id).starts_with(HostTensor::zeros(buffer.dtype, evaluate(buffer.shape, dims_)));
  }
}

std::optional<std::string> Testbed::adopt_results(const Config& defaults, const Binary& binary) {
  Loaded& loaded = load(defaults, binary);
  reset(loaded, 0);
  run(loaded, {.flush_cache = false});
  for (const std::size_t i : std::exchange(unknown_, {})) {
    reference::Estimate result{buffers_.at(step_.bindings[i].buffer).read()};
    if (const auto why =
            reference::blindness(reference_->graph(), step_.bindings[i].after, result)) {
      return fmt::format(
          "a wrong kernel could pass: in {}, {}. Write every element, or give the "
          "inputs a \"range\"{}",
          name_of_argument(i), *why, kAdviceOnZeroing);
    }
    Expectation expected;
    expected.known.emplace_back(0, std::move(result));
    expect(i, reference_, std::move(expected));
    set_start(i, reference_->given());
  }
  return std::nullopt;
}

std::string Testbed::name_of_argument(std::size_t binding) const {
  const auto& user = step_.kernel->user;
  return user ? "'" + user->tensors[binding].name + "'" : fmt::format("argument {}", binding);
}

Reply Testbed::check(const Config& config, const Binary& binary) {
  Loaded& candidate = load(config, binary);
  const bool is_default = config == default_config({*step_.kernel, device_.target(), dims_});
  const bool is_reference = !unknown_.empty();
  if (is_reference && !is_default) throw std::logic_error("a candidate came before its reference");
  if (auto why = is_reference ? adopt_results(config, binary) : std::nullopt)
    return {.status = Reply::Status::Wrong, .detail = std::move(*why)};

  reset(candidate, 0);
  Reply reply{.seconds = run(candidate, {.flush_cache = device_.target().is_cuda()})};
  std::optional<std::string> complaint = inspect(candidate, is_default);
  // It has only its own first run to differ from, so zeros would settle nothing.
  if (complaint && is_reference && complaint->find(": written") == std::string::npos) {
    complaint = fmt::format("in a second run, on outputs that held other garbage, {}{}", *complaint,
                            kAdviceOnZeroing);
  } else if (complaint && step_.kernel->user && passes_from_zeros(candidate)) {
    *complaint += kAdviceOnZeroing;
  }
  if (!complaint && passes_ > 1) complaint = check_on_non_finite(candidate, is_default);
  if (!complaint && config.contains(kOverlap)) complaint = check_behind_a_late_writer(candidate);
  if (complaint) {
    reply.status = Reply::Status::Wrong;
    reply.detail = std::move(*complaint);
  }
  return reply;
}

void Testbed::reset(Loaded& candidate, int pass) {
  for (auto& [id, buffer] : buffers_) buffer.reset(pass);
  candidate.scratch.fill(kScratchPoison);
  *fault_.host = 0;
}

bool Testbed::passes_from_zeros(Loaded& candidate) {
  reset(candidate, 0);
  for (const Binding& binding : step_.bindings) {
    const std::span<std::byte> bytes = buffers_.at(binding.buffer).bytes();
    if (binding.before == kNoNode && !bytes.empty()) device_.fill(bytes.data(), 0, bytes.size());
  }
  run(candidate, {.flush_cache = false});
  return !inspect(candidate, false);
}

std::optional<std::string> Testbed::check_on_non_finite(Loaded& candidate, bool is_default) {
  reset(candidate, 1);
  run(candidate, {.flush_cache = false});
  // A NaN may have become an index in a slab that the reference has not worked out.
  const auto complaint = *fault_.host == 0 ? inspect(candidate, is_default) : std::nullopt;
  reset(candidate, 0);  // Timing needs the ordinary values.
  if (!complaint) return std::nullopt;
  return "with NaN and infinities among the inputs, " + *complaint +
         (step_.kernel->user ? ". If they are always finite, give them a \"range\"" : "");
}

// The buffers are spoilt, and a kernel that the candidate overlaps mends them at the last moment.
// What the candidate reads too early is wrong, and what it writes too early is spoilt.
std::optional<std::string> Testbed::check_behind_a_late_writer(Loaded& candidate) {
  reset(candidate, 0);
  std::vector<std::span<std::byte>> bytes;
  for (const auto& [id, buffer] : buffers_) bytes.push_back(buffer.bytes());
  const LateWriter writer(device_, bytes);
  writer.launch();
  writer.launch();
  candidate.kernel.launch({addresses_, candidate.scratch.data(), fault_.device}, nullptr);
  device_.synchronize(nullptr);
  const std::optional<std::string> complaint = inspect(candidate, false);
  return complaint ? "overlapping another kernel, " + *complaint : complaint;
}

std::optional<std::string> Testbed::inspect(const Loaded& candidate, bool is_default) {
  if (*fault_.host != 0) return "it reported a fault on valid inputs";
  if (!candidate.scratch.guards_hold(kScratchPoison)) return "scratch: written outside its bounds";
  for (auto& [id, buffer] : buffers_) {
    if (const auto complaint = buffer.inspect(is_default)) {
      const auto argument = std::find(addresses_.begin(), addresses_.end(), buffer.data());
      return name_of_argument(argument - addresses_.begin()) + ": " + *complaint;
    }
  }
  return std::nullopt;
}

Reply Testbed::time(const Config& config, const Binary& binary, int samples) {
  Loaded& candidate = load(config, binary);
  if (device_.info().estimated) return {.seconds = run(candidate, {.samples = samples})};
  if (!device_.target().is_cuda()) return {.seconds = time_on_cpu(candidate, samples)};

  const double one_run = run(candidate, {.flush_cache = false}).front();
  if (const int batch = runs_to_fill(kWarmUpSeconds, one_run, 100); batch > 1) {
    run(candidate, {.batch = batch, .flush_cache = false});
  }
  // A GPU's small cache seldom still holds a kernel's inputs, so each sample there is one cold run.
  return {.seconds = run(candidate, {.samples = samples})};
}

std::vector<double> Testbed::time_on_cpu(Loaded& candidate, int samples) {
  if (!cold_weights_) {
    std::vector<std::span<std::byte>> bytes;
    for (const Binding& binding : step_.bindings)
      bytes.push_back(buffers_.at(binding.buffer).bytes());
    cold_weights_.emplace(device_, pipeline_, step_, bytes);
  }
  ColdWeights& weights = *cold_weights_;
  const auto sample = [&](int count, int batch) {
    const auto launch = [&] {
      candidate.kernel.launch({weights.next(), candidate.scratch.data(), fault_.device}, nullptr);
    };
    return device_.time(launch, {.samples = count, .batch = batch, .flush_cache = false});
  };

  double one_run = sample(1, 1).front();
  if (const int batch = runs_to_fill(kWarmUpSeconds, one_run, 100); batch > 1) {
    one_run = sample(1, batch).front();
  }
  return sample(samples, runs_to_fill(kShortestCpuSample, one_run, 10'000));
}

std::vector<double> Testbed::run(Loaded& candidate, const TimingOptions& options) {
  const StepMemory memory{addresses_, candidate.scratch.data(), fault_.device};
  return device_.time([&] { candidate.kernel.launch(memory, nullptr); }, options);
}

Testbed::Loaded& Testbed::load(const Config& config, const Binary& binary) {
  const std::string key = digest({to_string(config), binary.code});
  if (const auto found = loaded_.find(key); found != loaded_.end()) return found->second;
  if (loaded_.size() == kMostLoaded) loaded_.clear();

  const RenderedKernel rendered = render({*step_.kernel, device_.target(), dims_}, config);
  auto module = device_.load(binary);
  SizedKernel kernel(rendered, *module, dims_);
  GuardedMemory scratch(device_, kernel.scratch_bytes());
  Loaded candidate{std::move(module), std::move(kernel), std::move(scratch)};
  return loaded_.emplace(key, std::move(candidate)).first->second;
}

}  // namespace ks
