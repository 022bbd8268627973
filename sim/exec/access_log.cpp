#include "sim/exec/access_log.h"

#include <utility>

#include "sim/exec/global_races.h"

namespace ks::sim {

void AccessRecorder::start_block(uint64_t index) {
  log_.block = index;
  log_.runs.clear();
  log_.data.clear();
}

void AccessRecorder::finish_block() { races_.submit(log_); }

void AccessRecorder::record(const GlobalAccess& access) {
  // Where blocks synchronise, it matters which thread accessed each byte.
  LaneMask continues = 0;
  if (!synchronises_) {
    for (unsigned lane = 1; lane < kWarpSize; ++lane)
      continues |= access.low[lane] - access.low[lane - 1] == access.bytes ? kLaneBit[lane] : 0;
    continues &= access.lanes & access.lanes << 1;
  }
  const auto data = static_cast<uint32_t>(log_.data.size());
  if (access.data != nullptr)
    log_.data.insert(log_.data.end(), access.data, access.data + kWarpSize * access.bytes);
  for_each_lane(access.lanes & ~continues, [&](unsigned lane) {
    const unsigned thread = access.warp * kWarpSize + lane;
    const unsigned lanes = 1 + std::countr_one(continues >> lane >> 1);
    log_.runs.push_back({access.page + access.low[lane], &access.step,
                         ordering_.acquired(thread).foreign, lanes * access.bytes,
                         access.data != nullptr ? data + lane * access.bytes : AccessLog::kNoData,
                         ordering_.now(), static_cast<uint16_t>(thread), access.writes});
  });
  if (!synchronises_ || !access.step.semantics.device_wide) return;
  if (!access.writes || access.step.semantics.observes) observe(access);
  if (access.writes) publish(access);
}

void AccessRecorder::record_bulk(const Step& step, unsigned thread, uint64_t address,
                                 uint32_t bytes, const std::byte* data) {
  const bool writes = data != nullptr;
  log_.runs.push_back({address, &step, ordering_.acquired(thread).foreign, bytes,
                       writes ? static_cast<uint32_t>(log_.data.size()) : AccessLog::kNoData,
                       ordering_.now(), static_cast<uint16_t>(thread), writes});
  if (writes) log_.data.insert(log_.data.end(), data, data + bytes);
}

const Handover* AccessRecorder::hand_over(View view) {
  const Handover* foreign = view.foreign;
  return &races_.handovers().emplace_back(
      Handover{std::make_unique<View>(std::move(view)), log_.block, {foreign}});
}

void AccessRecorder::observe(const GlobalAccess& access) {
  const Handover* found = nullptr;
  for_each_lane(access.lanes, [&](unsigned lane) {
    found = ordering_.unite(found, races_.released_at(access.page + access.low[lane]));
  });
  if (found == nullptr) return;
  View view;
  (access.step.semantics.acquires ? view.foreign : view.observed) = found;
  ordering_.acquire(access.warp, access.lanes, view);
}

void AccessRecorder::publish(const GlobalAccess& access) {
  const Handover* released = access.step.semantics.releases
                                 ? hand_over(ordering_.release(access.warp, access.lanes))
                                 : nullptr;
  for_each_lane(access.lanes, [&](unsigned lane) {
    const Handover* fenced = ordering_.acquired(access.warp * kWarpSize + lane).fenced;
    const Handover*& latest = races_.released_at(access.page + access.low[lane]);
    // An atomic update passes earlier releases on, and a store ends them.
    if (access.data != nullptr) latest = nullptr;
    latest = ordering_.unite(released != nullptr ? released : fenced, latest);
  });
}

void AccessRecorder::fence(const Step& step, unsigned warp, LaneMask lanes) {
  if (!synchronises_) return;
  View before = ordering_.release(warp, lanes);
  if (step.semantics.acquires) before.foreign = ordering_.unite(before.foreign, before.observed);
  View after{.foreign = before.foreign};
  if (step.semantics.releases) after.fenced = hand_over(std::move(before));
  ordering_.acquire(warp, lanes, after);
}

}  // namespace ks::sim
