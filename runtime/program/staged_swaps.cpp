#include "runtime/program/staged_swaps.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <stdexcept>

#include "runtime/support/log.h"

namespace ks {
namespace {

constexpr std::chrono::milliseconds kLoadingInACall(2);

ForkSafeMutex swaps_mutex;
std::atomic<bool> has_swaps = false;

// Never destroyed, because a static Program may outlast any other static.
std::map<Planner*, const Device*>& offered_swaps() {
  static auto& swaps = *new std::map<Planner*, const Device*>;
  return swaps;
}

}  // namespace

void offer_swap(Planner& planner, const Device& device) {
  const std::lock_guard lock(swaps_mutex);
  offered_swaps()[&planner] = &device;
  has_swaps = true;
}

void withdraw_swap(Planner& planner) {
  const std::lock_guard lock(swaps_mutex);
  offered_swaps().erase(&planner);
  has_swaps = !offered_swaps().empty();
}

void advance_swaps(Device& device, Stream stream) {
  if (!has_swaps.load(std::memory_order_relaxed)) return;
  std::unique_lock lock(swaps_mutex, std::try_to_lock);
  if (!lock) return;
  auto& swaps = offered_swaps();
  const auto is_ours = [&](const auto& swap) { return swap.second == &device; };
  if (std::ranges::none_of(swaps, is_ours)) return;
  if (device.is_capturing(stream) || !device.is_idle(stream)) return;

  const auto deadline = std::chrono::steady_clock::now() + kLoadingInACall;
  std::string failure;
  std::erase_if(swaps, [&](const auto& swap) {
    try {
      return is_ours(swap) && swap.first->load_staged(deadline);
    } catch (const std::runtime_error& error) {
      failure = error.what();
      return true;
    }
  });
  has_swaps = !swaps.empty();
  lock.unlock();
  if (!failure.empty()) warn(fmt::format("a newly tuned config is not used: {}", failure));
}

}  // namespace ks
