#include "sim/exec/launch.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>
#include <thread>

#include "sim/exec/block.h"
#include "sim/ptx/source_lines.h"

namespace ks::sim {
namespace {

// Warp instructions that repay the cost of starting a thread, and of claiming more blocks.
constexpr uint64_t kWorkPerThread = 200'000;
constexpr uint64_t kWorkPerClaim = 20'000;

std::string describe(Dim3 point) { return join({"(", point.x, ",", point.y, ",", point.z, ")"}); }

std::string source_line(std::string_view source, int line) {
  for (; line > 1; --line) source.remove_prefix(source.find('\n') + 1);
  std::string text;
  for (const char c : source.substr(0, source.find('\n'))) {
    if (c != ' ' && c != '\t') {
      text += c;
    } else if (!text.empty() && text.back() != ' ') {
      text += ' ';
    }
  }
  return text;
}

// The host may flush denormals or round its own way; kernels must not.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

// Hands out blocks in ascending order. A claim is always run to its end or its first fault, so
// every block before a faulting one is run too.
struct Queue {
  std::atomic<uint64_t> next;
  uint64_t end;
  uint64_t claim;
};

struct Worker {
  std::unique_ptr<Block> block;
  std::exception_ptr fault;
  uint64_t index = 0;

  void drain(Queue& queue) {
    const DefaultFloatEnvironment environment;
    try {
      while ((index = queue.next.fetch_add(queue.claim)) < queue.end) {
        const uint64_t end = std::min(index + queue.claim, queue.end);
        for (; index < end; ++index) block->run(index);
      }
    } catch (...) {
      fault = std::current_exception();
      queue.next = queue.end;
    }
  }
};

}  // namespace

std::string Launch::describe_block(uint64_t index) const {
  return "block " + describe(grid.coordinates(index));
}

std::string Launch::describe_thread(unsigned thread) const {
  return "thread " + describe(block.coordinates(thread));
}

void Launch::fault(uint64_t block_index, unsigned thread, const Step& step, Status status,
                   Message cause) const {
  const std::string message = join({"kernel ", kernel->name, ", ", describe_block(block_index),
                                    ", ", describe_thread(thread), ", PTX line ", step.line, " `",
                                    source_line(*kernel->source, step.line), "`: ", join(cause)});
  fail(status, {ptx::with_source_lines(*kernel->source, message)});
}

void Counters::add(const Counters& other) {
  for (size_t i = 0; i < warp_instructions.size(); ++i) {
    warp_instructions[i] += other.warp_instructions[i];
  }
  lane_instructions += other.lane_instructions;
  shared_wavefronts += other.shared_wavefronts;
  bank_conflicts += other.bank_conflicts;
  matrix_macs += other.matrix_macs;
  waited |= other.waited;
  waited_first |= other.waited_first;
  for (const KernsmithSimBufferCounters& more : other.buffers) {
    auto place = std::find_if(buffers.begin(), buffers.end(),
                              [&](const auto& buffer) { return buffer.address >= more.address; });
    if (place == buffers.end() || place->address != more.address) {
      place = buffers.insert(place, {more.address, more.bytes});
    }
    place->read_requests += more.read_requests;
    place->read_sectors += more.read_sectors;
    place->write_requests += more.write_requests;
    place->write_sectors += more.write_sectors;
  }
}

Counters run_grid(const Launch& launch, const AddressSpace& memory) {
  const DefaultFloatEnvironment environment;
  GlobalRaces races(launch, memory);
  auto first = std::make_unique<Block>(launch, memory, races);
  first->run(0);

  const uint64_t blocks = launch.grid.volume();
  const uint64_t work_per_block = first->executed();
  const uint64_t worthwhile = std::min(blocks - 1, (blocks - 1) * work_per_block / kWorkPerThread);
  const uint64_t wanted =
      launch.kernel->block_order_matters ? 1 : std::min(worthwhile, launch.options.threads);
  std::vector<Worker> workers(std::max<uint64_t>(wanted, 1));
  workers[0].block = std::move(first);
  Queue queue{1, blocks, ceil_div(kWorkPerClaim, work_per_block)};
  {
    std::vector<std::jthread> threads;
    for (size_t i = 1; i < workers.size(); ++i) {
      workers[i].block = std::make_unique<Block>(launch, memory, races);
      threads.emplace_back([&, i] { workers[i].drain(queue); });
    }
    workers[0].drain(queue);
  }

  // A race is found only once every block before it has run without a fault.
  races.rethrow();
  Counters total;
  const Worker* faulted = nullptr;
  for (const Worker& worker : workers) {
    total.add(worker.block->counters());
    if (worker.fault && (faulted == nullptr || worker.index < faulted->index)) faulted = &worker;
  }
  if (faulted != nullptr) std::rethrow_exception(faulted->fault);
  return total;
}

std::vector<InUse> left_in_use(const Launch& launch, const Counters& counters) {
  std::vector<InUse> left;
  for (InUse earlier : launch.in_use) {
    if (earlier.can_be_awaited && counters.waited_first) continue;
    earlier.can_be_awaited &= counters.waited;
    left.push_back(std::move(earlier));
  }
  for (const KernsmithSimBufferCounters& buffer : counters.buffers)
    left.push_back({buffer.address, buffer.write_sectors != 0, launch.kernel->name});
  return left;
}

}  // namespace ks::sim
