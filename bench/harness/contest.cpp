#include "bench/harness/contest.h"

#include <algorithm>
#include <stdexcept>

#include "bench/harness/workload.h"
#include "runtime/device/copies.h"
#include "tuner/measure/statistics.h"
#include "tuner/tune.h"

namespace ks::bench {
namespace {

constexpr int kRounds = 31;

using Work = std::function<void()>;

// Returns how many candidates the first kernel had.
int tune_strictly(const Settings& settings, const std::string& descriptor) {
  const TuneReport tuning = tune(descriptor, {.device = settings.device,
                                              .store = settings.store,
                                              .budget_seconds = settings.budget_seconds});
  for (const KernelReport& kernel : tuning.kernels) {
    if (!kernel.error.empty()) throw std::runtime_error(kernel.error);
    if (!kernel.failures.empty()) throw std::runtime_error(kernel.failures.front());
  }
  return tuning.kernels.front().candidates.timed;
}

// Each contender meets the cache as it would in a loop of its own: on a GPU flushed, and on the CPU
// as its own last run left it.
double time_once(Device& device, const Work& work) {
  if (device.target().is_cuda()) return device.time(work, {}).front();
  return device.time(work, {.samples = 3, .flush_cache = false}).back();
}

std::vector<double> time_in_turns(Device& device, const std::vector<Work>& contenders) {
  std::vector<std::vector<double>> seconds(contenders.size());
  for (int round = 0; round < (device.info().estimated ? 1 : kRounds); ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i)
      seconds[i].push_back(time_once(device, contenders[i]));
  }
  std::vector<double> medians;
  for (const auto& samples : seconds) medians.push_back(median(samples));
  return medians;
}

// The whole reference would take most of the GPU kit's time.
void check(const Workload& workload, const Device& device) {
  device.target().is_cuda() ? workload.spot_check() : workload.check();
}

Work admit(const Rival& rival, Device& device, const Workload& workload, std::string& problem) {
  try {
    Work work = rival ? rival(device, workload.call()) : nullptr;
    if (!work) return nullptr;
    work();
    check(workload, device);
    return work;
  } catch (const std::runtime_error& error) {
    problem = error.what();
    return nullptr;
  }
}

}  // namespace

Standing hold_contest(const Settings& settings, const std::string& descriptor, const Rival& rival) {
  const int candidates = settings.budget_seconds > 0 ? tune_strictly(settings, descriptor) : 0;
  const std::shared_ptr<Device> device = open_device(settings.device);
  const Program program(descriptor, device, {.store = Store::open(settings.store), .frozen = true});
  const Workload workload(program.graph(), *device);
  const StepReport first = program.report(program.graph().opt_dims()).front();
  Standing standing{.estimated = device->info().estimated,
                    .traffic = workload.traffic(),
                    .kernels = program.counters().kernels,
                    .config = first.config,
                    .vector_type = first.rendered.vector_type,
                    .candidates = candidates};

  const Work ours = [&] { program.run(workload.call()); };
  std::vector<Work> contenders = copies(*device, workload.traffic());
  const std::ptrdiff_t ways_to_copy = std::ssize(contenders);
  const Work theirs = admit(rival, *device, workload, standing.rival_problem);
  if (theirs) contenders.push_back(theirs);
  contenders.push_back(ours);

  const std::vector<double> seconds = time_in_turns(*device, contenders);
  standing.copy_seconds = *std::min_element(seconds.begin(), seconds.begin() + ways_to_copy);
  if (theirs) standing.rival_seconds = seconds[ways_to_copy];
  standing.seconds = seconds.back();

  workload.spoil_outputs();
  ours();
  check(workload, *device);
  return standing;
}

}  // namespace ks::bench
