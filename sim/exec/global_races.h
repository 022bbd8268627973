#pragma once

#include <exception>
#include <map>
#include <mutex>
#include <unordered_map>

#include "sim/exec/access_log.h"
#include "sim/exec/launch.h"

namespace ks::sim {

// Finds accesses to global memory by two blocks of a launch, one of them a write, with no release
// and acquire between. Logs are judged in the order of their blocks, whichever host thread wrote
// them first. Each byte remembers its last writer and its first reader since.
class GlobalRaces {
 public:
  GlobalRaces(const Launch& launch, const AddressSpace& memory);

  bool enabled() const { return launch_.options.races && launch_.grid.volume() > 1; }
  // Reads of other allocations need not be logged.
  bool may_be_written(const Allocation& allocation) const;

  // Thread-safe. It may take the log's contents. Throws the first race, once that is known.
  void submit(AccessLog& log);
  void rethrow() const;

  // Only for kernels whose blocks run in order.
  std::deque<Handover>& handovers() { return handovers_; }
  const Handover*& released_at(uint64_t address) { return released_[address]; }

 private:
  static constexpr unsigned kLineBytes = 64;
  static constexpr unsigned kPageBytes = 4096;

  // One access's bytes within a line.
  struct Entry {
    uint64_t mask;
    const Step* step;
    uint32_t next;  // 0 ends a list
    uint32_t block;
    Time time;
    uint16_t thread;
    bool writes;
    bool has_data;
  };
  struct Page {
    Page() {}  // NOLINT(*-equals-default): it leaves `data` untouched.

    std::array<uint32_t, kPageBytes / kLineBytes> lists{};
    std::array<std::byte, kPageBytes> data;  // as last stored
  };
  using Run = AccessLog::Run;

  void judge(const AccessLog& log);
  void judge_line(const AccessLog& log, const Run& run, uint64_t address, unsigned bytes);
  uint64_t racing_bytes(const AccessLog& log, const Run& run, const Entry& earlier, uint64_t line,
                        uint64_t common);
  bool has_acquired(const Run& run, const Entry& earlier);
  Page& page_at(uint64_t address);
  [[noreturn]] void report(const AccessLog& log, const Run& run, const Entry& earlier,
                           uint64_t address) const;

  const Launch& launch_;
  const AddressSpace& memory_;
  std::vector<const Allocation*> destinations_;
  std::deque<Handover> handovers_;
  std::unordered_map<uint64_t, const Handover*> released_;

  std::mutex mutex_;  // for all below
  uint64_t next_block_ = 0;
  std::map<uint64_t, AccessLog> waiting_;
  std::exception_ptr race_;
  std::unordered_map<uint64_t, Page> pages_;
  std::pair<uint64_t, Page*> last_page_{};
  std::deque<Entry> entries_{1};
  uint32_t free_entries_ = 0;
  // For what the block being judged has acquired, the views that each earlier block released.
  std::unordered_map<const Handover*, std::unordered_multimap<uint64_t, const View*>> acquired_;
};

}  // namespace ks::sim
