#include "sim/exec/access.h"

#include <algorithm>

namespace ks::sim {
namespace {

constexpr unsigned kSectorShift = 5;
constexpr unsigned kBanks = 32;
constexpr unsigned kBankBytes = 4;

bool is_read(AccessKind kind) { return kind == AccessKind::Read || kind == AccessKind::AtomicRead; }

// Gives each lane outside `lanes` the value of the one before it (or of the first inside), so
// that checks and counts can look at all 32 without changing their answer.
void repeat_into_gaps(Lanes& values, LaneMask lanes) {
  if (lanes == kAllLanes) return;
  uint32_t last = values[first_lane(lanes)];
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    last = has_lane(lanes, lane) ? values[lane] : last;
    values[lane] = last;
  }
}

unsigned count_sectors(const Lanes& addresses) {
  std::array<uint32_t, kWarpSize + 1> sectors;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) sectors[lane] = addresses[lane] >> kSectorShift;
  sectors[kWarpSize] = ~0U;
  unsigned rises = 0;
  unsigned falls = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    rises += sectors[lane] < sectors[lane + 1] ? 1 : 0;
    falls += sectors[lane] > sectors[lane + 1] ? 1 : 0;
  }
  if (falls == 0) return rises;
  Lanes repeated{};
  for (unsigned earlier = 0; earlier < kWarpSize; ++earlier) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      repeated[lane] |= (lane > earlier ? ~0U : 0) & (sectors[lane] == sectors[earlier] ? ~0U : 0);
    }
  }
  return std::popcount(~true_lanes(repeated));
}

// The passes that a group of lanes needs: the most distinct words that it wants from one bank.
// Aligned accesses of one size collide in their first words or not at all.
unsigned count_wavefronts(const Lanes& offsets, LaneMask lanes) {
  uint32_t banks = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    banks |= ((lanes & kLaneBit[lane]) != 0 ? 1U : 0) << (offsets[lane] / kBankBytes % kBanks);
  }
  if (std::popcount(banks) == std::popcount(lanes)) return 1;

  std::array<std::array<uint32_t, kWarpSize>, kBanks> words;
  std::array<uint8_t, kBanks> depth{};
  unsigned deepest = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    const uint32_t word = offsets[lane] / kBankBytes;
    const unsigned bank = word % kBanks;
    for (unsigned i = 0; i < depth[bank]; ++i) {
      if (words[bank][i] == word) return;
    }
    words[bank][depth[bank]++] = word;
    deepest = std::max<unsigned>(deepest, depth[bank]);
  });
  return deepest;
}

std::string explain_absence(const Block& block, uint64_t address, uint32_t bytes) {
  const bool foreign = block.memory().data(address, bytes) != nullptr;
  return foreign ? "the memory belongs to another device" : block.memory().explain(address, bytes);
}

class Locator {
 public:
  Locator(Warp& warp, const Step& step, const Request& request, Located& out)
      : warp_(warp), block_(warp.block()), step_(step), request_(request), out_(out) {
    const auto offset_low = static_cast<uint32_t>(request.offset);
    const auto offset_high = static_cast<uint32_t>(request.offset >> 32);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      low_[lane] = request.low[lane] + offset_low;
      high_[lane] = request.high[lane] + offset_high + (low_[lane] < offset_low ? 1 : 0);
    }
    repeat_into_gaps(low_, request.lanes);
    repeat_into_gaps(high_, request.lanes);
  }

  void locate() {
    uint32_t bits = 0;
    for (const uint32_t low : low_) bits |= low;
    if ((bits & (request_.bytes - 1)) != 0) report_misalignment();
    if (request_.space != Space::Generic) {
      locate_in(request_.space, request_.lanes);
      return;
    }
    LaneMask rest = request_.lanes;
    for (const auto& [window, space] : {std::pair{kSharedWindow, Space::Shared},
                                        {kLocalWindow, Space::Local},
                                        {kParamWindow, Space::Param}}) {
      LaneMask lanes = 0;
      for (unsigned i = 0; i < kWarpSize; ++i) lanes |= high_[i] == window ? kLaneBit[i] : 0;
      locate_in(space, lanes & rest);
      rest &= ~lanes;
    }
    locate_in(Space::Global, rest);
  }

 private:
  uint64_t address(unsigned lane) const { return uint64_t{high_[lane]} << 32 | low_[lane]; }

  [[noreturn]] void report(unsigned lane, Status status, Message cause) const {
    const bool windowed = request_.space > Space::Const;
    warp_.fault(step_, lane, status,
                {request_.bytes, "-byte ", is_read(request_.kind) ? "read" : "write", " at ",
                 Hex{windowed ? low_[lane] : address(lane)}, ": ", join(cause)});
  }

  [[noreturn]] void report_misalignment() const {
    unsigned lane = 0;
    while (!has_lane(request_.lanes, lane) || low_[lane] % request_.bytes == 0) ++lane;
    report(lane, Status::MisalignedAddress, {"misaligned address"});
  }

  void locate_in(Space space, LaneMask lanes) {
    if (lanes == 0) return;
    if (space == Space::Shared) {
      locate_shared(lanes);
    } else if (space == Space::Local) {
      check_window(lanes, block_.kernel().local_bytes, "local memory");
      point(lanes, [&](unsigned lane) { return block_.local(warp_.thread(lane)) + low_[lane]; });
    } else if (space == Space::Param) {
      const std::vector<std::byte>& parameters = block_.launch().parameters;
      check_window(lanes, parameters.size(), "parameters");
      if (!is_read(request_.kind)) {
        report(first_lane(lanes), Status::InvalidAddressSpace, {"parameters are read-only"});
      }
      point(lanes, [&](unsigned lane) { return const_cast<std::byte*>(&parameters[low_[lane]]); });
    } else {
      while (lanes != 0) lanes &= ~locate_in_one_buffer(lanes);
    }
  }

  template <typename Where>
  void point(LaneMask lanes, Where where) {
    std::array<std::byte*, kWarpSize>& at = out_.at;
    for_each_lane(lanes, [&](unsigned lane) { at[lane] = where(lane); });
  }

  void check_window(LaneMask lanes, size_t size, const char* name, const char* advice = "") const {
    const auto end = static_cast<uint32_t>(size < request_.bytes ? 0 : size - request_.bytes + 1);
    LaneMask outside = 0;
    for (unsigned i = 0; i < kWarpSize; ++i) outside |= (low_[i] >= end ? ~0U : 0) & kLaneBit[i];
    if ((outside & lanes) == 0) return;
    report(first_lane(outside & lanes), Status::IllegalAddress,
           {"out of bounds: the kernel has ", size, " bytes of ", name, advice});
  }

  void locate_shared(LaneMask lanes) {
    const std::span<std::byte> shared = block_.shared();
    check_window(lanes, shared.size(), "shared memory",
                 shared.empty() ? ". The launch sizes an `extern __shared__` array: in a kernel "
                                  "file, with \"shared_bytes\""
                                : "");
    point(lanes, [&](unsigned lane) { return shared.data() + low_[lane]; });

    // The banks serve 128 bytes at a time: a whole warp's words, or a quarter of its vectors.
    const unsigned group = kBanks * kBankBytes / std::max(request_.bytes, kBankBytes);
    for (unsigned first = 0; first < kWarpSize; first += group) {
      const LaneMask served = lanes & kAllLanes >> (kWarpSize - group) << first;
      if (served == 0) continue;
      const unsigned passes = count_wavefronts(low_, served);
      block_.counters().shared_wavefronts += passes;
      block_.counters().bank_conflicts += passes - 1;
    }

    if (!block_.races().enabled()) return;
    out_.watched = lanes;
    if (!is_read(request_.kind)) return;
    for_each_lane(lanes, [&](unsigned lane) {
      block_.races().read(step_, warp_.thread(lane), low_[lane], request_.bytes, request_.kind);
    });
  }

  // Serves the first of `lanes`, and all others in the same allocation and 4 GiB. Returns them.
  LaneMask locate_in_one_buffer(LaneMask lanes) {
    const unsigned leader = first_lane(lanes);
    const uint32_t bytes = request_.bytes - step_.padding;
    const Block::Buffer buffer = block_.buffer_at(address(leader));
    if (buffer.allocation == nullptr || !buffer.allocation->holds(address(leader), bytes)) {
      report(leader, Status::IllegalAddress, {explain_absence(block_, address(leader), bytes)});
    }
    const Allocation& allocation = *buffer.allocation;
    if (allocation.kind == Allocation::Constant && !is_read(request_.kind)) {
      report(leader, Status::InvalidAddressSpace, {"constant memory is read-only"});
    }

    const uint32_t high = high_[leader];
    const uint64_t page = uint64_t{high} << 32;
    const uint64_t start = std::max(allocation.address, page);
    const uint64_t last = std::min(allocation.address + allocation.bytes - bytes, page | ~0U);
    const auto first = static_cast<uint32_t>(start);
    const auto span = static_cast<uint32_t>(last - start);
    LaneMask served = 0;
    for (unsigned i = 0; i < kWarpSize; ++i) {
      served |= (high_[i] == high ? ~0U : 0) & (low_[i] - first <= span ? ~0U : 0) & kLaneBit[i];
    }
    served &= lanes;
    std::byte* const data = allocation.data + (start - allocation.address);
    point(served, [&](unsigned lane) { return data + (low_[lane] - first); });

    Lanes addresses = low_;
    if (served != request_.lanes) repeat_into_gaps(addresses, served);
    KernsmithSimBufferCounters& counters = *buffer.counters;
    ++(is_read(request_.kind) ? counters.read_requests : counters.write_requests);
    (is_read(request_.kind) ? counters.read_sectors : counters.write_sectors) +=
        count_sectors(addresses);
    const bool writes = !is_read(request_.kind);
    block_.check_overlap(step_, warp_.index(), served, allocation, writes);
    if (AccessRecorder* recorder = block_.recorder(); recorder && (writes || buffer.may_be_written))
      recorder->record({step_, warp_.index(), served, page, low_, bytes, writes, request_.data});
    return served;
  }

  Warp& warp_;
  Block& block_;
  const Step& step_;
  const Request& request_;
  Located& out_;
  Lanes low_;
  Lanes high_;
};

}  // namespace

Located locate(Warp& warp, const Step& step, const Request& request) {
  Located located;
  located.at.fill(reinterpret_cast<std::byte*>(warp.row(kZeroRow).data()));
  if (request.lanes != 0) Locator(warp, step, request, located).locate();
  return located;
}

std::byte* locate_bulk(Warp& warp, const Step& step, unsigned lane, uint64_t address,
                       uint32_t bytes, const std::byte* data) {
  Block& block = warp.block();
  const bool writes = data != nullptr;
  const Block::Buffer buffer = block.buffer_at(address);
  if (buffer.allocation == nullptr || !buffer.allocation->holds(address, bytes)) {
    warp.fault(step, lane, Status::IllegalAddress,
               {bytes, "-byte ", writes ? "write" : "read", " at ", Hex{address}, ": ",
                explain_absence(block, address, bytes)});
  }
  // No warp waits for it, so it is no request.
  (writes ? buffer.counters->write_sectors : buffer.counters->read_sectors) +=
      ((address + bytes - 1) >> kSectorShift) - (address >> kSectorShift) + 1;
  block.check_overlap(step, warp.index(), kLaneBit[lane], *buffer.allocation, writes);
  if (AccessRecorder* recorder = block.recorder(); recorder && (writes || buffer.may_be_written))
    recorder->record_bulk(step, warp.thread(lane), address, bytes, data);
  return buffer.allocation->data + (address - buffer.allocation->address);
}

}  // namespace ks::sim
