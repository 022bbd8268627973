#include "runtime/device/cuda_timer.h"

#include <algorithm>
#include <array>

namespace ks {
namespace {

// Spins until the word at argument 0 has reached the ticket in argument 1. It gives up after 5 ms,
// because the host may itself be waiting: for room in the queue, or in work that synchronises.
// As PTX it needs no NVRTC, which the tuner's worker does not load.
constexpr const char* kBlocker = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry kernsmith_kernel(.param .align 8 .b8 arguments[16]) {
  .reg .pred %waits;
  .reg .s32 %ticket, %released;
  .reg .u64 %word, %deadline, %now;
  ld.param.u64 %word, [arguments];
  ld.param.s32 %ticket, [arguments+8];
  mov.u64 %deadline, %globaltimer;
  add.u64 %deadline, %deadline, 5000000;
spin:
  ld.volatile.global.s32 %released, [%word];
  sub.s32 %released, %released, %ticket;
  mov.u64 %now, %globaltimer;
  setp.lt.s32 %waits, %released, 0;
  setp.lt.and.u64 %waits, %now, %deadline, %waits;
  @%waits bra spin;
  ret;
})";

}  // namespace

std::vector<double> CudaTimer::time(const std::function<void()>& work,
                                    const TimingOptions& options) {
  const CudaDriver& driver = context_.driver();
  const Tools& tools = tools_.get([&] { return make_tools(); });
  std::vector<std::shared_ptr<void>> starts(options.samples);
  std::vector<std::shared_ptr<void>> ends(options.samples);
  std::ranges::generate(starts, [&] { return make_event(); });
  std::ranges::generate(ends, [&] { return make_event(); });

  if (!options.flush_cache && !device_.info().estimated) work();  // Brings its data in.
  for (int sample = 0; sample < options.samples; ++sample) {
    if (options.flush_cache) flush_cache(tools);
    const std::int32_t ticket = ++tickets_;
    const std::array<std::uint64_t, 2> arguments = {cu::address_of(tools.released.device),
                                                    static_cast<std::uint32_t>(ticket)};
    tools.blocker->launch({.tasks = 1}, arguments, nullptr);
    context_.call(driver.record_event, starts[sample].get(), nullptr);
    for (int run = 0; run < options.batch; ++run) work();
    context_.call(driver.record_event, ends[sample].get(), nullptr);
    std::atomic_ref(*tools.released.host).store(ticket);
  }
  device_.synchronize(nullptr);

  std::vector<double> seconds;
  for (int sample = 0; sample < options.samples; ++sample) {
    float milliseconds = 0;
    context_.call(driver.elapsed_milliseconds, &milliseconds, starts[sample].get(),
                  ends[sample].get());
    seconds.push_back(1e-3 * milliseconds / options.batch);
  }
  return seconds;
}

CudaTimer::Tools CudaTimer::make_tools() const {
  // The simulator has no cache to flush, and would take long to write one.
  const std::size_t bytes = device_.info().estimated ? 256 : device_.target().cache_bytes;
  return {.filler = device_.allocate(bytes),
          .filler_bytes = bytes,
          .blocker = device_.load({.code = kBlocker, .ptx = kBlocker}),
          .released = device_.make_fault_word()};
}

std::shared_ptr<void> CudaTimer::make_event() const {
  cu::Handle event = nullptr;
  context_.call(context_.driver().create_event, &event, 0);
  return {event, [this](cu::Handle handle) {
            context_.try_call(context_.driver().destroy_event, handle);
          }};
}

void CudaTimer::flush_cache(const Tools& tools) const {
  context_.call(context_.driver().fill, cu::address_of(tools.filler.get()), 0, tools.filler_bytes,
                nullptr);
}

}  // namespace ks
