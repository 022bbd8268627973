#include "runtime/device/parallel_for.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#include "runtime/device/thread_team.h"
#include "runtime/support/fork.h"
#include "runtime/support/openmp.h"
#include "runtime/support/system.h"
#include "runtime/support/threads.h"

#if defined(__SANITIZE_THREAD__)
#define KERNSMITH_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define KERNSMITH_TSAN
#endif
#endif

namespace ks {
namespace {

const OpenMp* openmp() {
#ifdef KERNSMITH_TSAN
  return nullptr;  // ThreadSanitizer cannot see how OpenMP synchronises.
#else
  return OpenMp::find();
#endif
}

// Runs work(0) on this thread, and as many of work(1) to work(workers - 1) as there are threads
// for.
template <typename Work>
void run_team(int team, int workers, const Work& work) {
  const OpenMp* const runtime = openmp();
  // In a forked child libgomp waits for any threads that it had, and cannot be asked if it had any.
  if (!runtime || fork_count() > 0)
    return ThreadTeam::of_this_thread().run(workers, std::cref(work));
  // The whole team starts, because libgomp ends and remakes threads whenever its size changes.
  auto member = [&] {
    if (const int id = runtime->thread_number(); id < workers) work(id);
  };
  runtime->parallel([](void* self) { (*static_cast<decltype(member)*>(self))(); }, &member, team,
                    0);
}

// For a thread that waits. It spins at first, then offers its core to a thread that has none, and
// at last sleeps for a small part of the time that it has waited, so that nobody has to wake it.
class Backoff {
 public:
  void wait() {
    constexpr int kSpins = 1024;  // Some tens of microseconds.
    constexpr std::chrono::milliseconds kYielding(2);
    if (++polls_ < kSpins) return relax();
    if (polls_ == kSpins) start_ = Clock::now();
    const Clock::duration waited = Clock::now() - start_;
    if (waited < kYielding) return std::this_thread::yield();
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 32, kYielding));
  }

 private:
  using Clock = std::chrono::steady_clock;

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  std::int64_t polls_ = 0;
  Clock::time_point start_;
};

// What the others see of a worker. Both counts run on through all the loops, so that nothing is set
// up for each. Processors fetch cache lines in pairs.
struct alignas(128) WorkerCounts {
  // The tiles of all earlier loops, and those taken from this worker's share of the latest.
  std::atomic<std::int64_t> claimed;
  std::atomic<std::int64_t> finished;  // By this worker, from anyone's share.
};

std::int64_t tiles_in(const ParallelLoop& loop) { return (loop.tasks - 1) / loop.tile + 1; }

int workers_for(const ParallelLoop& loop, int team) {
  if (loop.tasks <= loop.tile) return 1;
  return std::min<std::int64_t>({tiles_in(loop), team, loop.threads > 0 ? loop.threads : team});
}

bool is_set(const std::int32_t* stop) {
  return stop != nullptr && __atomic_load_n(stop, __ATOMIC_RELAXED) != 0;
}

// One thread's way through the loops. It waits for tiles to be finished, and never for threads to
// arrive, so one that is late or has no core holds up nobody unless it is in the middle of a tile.
class LoopWorker {
 public:
  LoopWorker(std::span<WorkerCounts> team, int id, const std::int32_t* stop)
      : team_(team), id_(id), stop_(stop) {}

  void run(std::span<const ParallelLoop> loops) {
    std::int64_t earlier_tiles = 0;
    std::int64_t needed_tiles = 0;
    int last_workers = INT_MAX;
    for (const ParallelLoop& loop : loops) {
      const int workers = workers_for(loop, static_cast<int>(team_.size()));
      // A worker that had no part in the last loop cannot know that its shares are used up.
      if (loop.waits || workers > last_workers) {
        needed_tiles = earlier_tiles;
        last_workers = INT_MAX;
      }
      if (workers > 1) last_workers = workers;
      if (loop.tasks <= 0) continue;

      if (id_ < workers) {
        __builtin_prefetch(loop.context);
        if (workers > 1) publish();
        if (!wait_for(needed_tiles)) return;
        workers > 1 ? take_part(loop, workers, earlier_tiles) : run_alone(loop);
      }
      earlier_tiles += workers > 1 ? tiles_in(loop) : 1;
    }
  }

 private:
  // It publishes nothing, since only a loop that others share can be waiting for it.
  void run_alone(const ParallelLoop& loop) {
    loop.function(loop.context, 0, loop.tasks);
    ++finished_;
  }

  void take_part(const ParallelLoop& loop, int workers, std::int64_t earlier_tiles) {
    const std::int64_t each = tiles_in(loop) / workers;
    const std::int64_t longer = tiles_in(loop) % workers;
    for (int turn = 0; turn < workers; ++turn) {
      const int owner = id_ + turn < workers ? id_ + turn : id_ + turn - workers;
      const std::int64_t first = each * owner + std::min<std::int64_t>(owner, longer);
      std::atomic<std::int64_t>& claimed = team_[owner].claimed;
      for (std::int64_t count = claimed.load(std::memory_order_relaxed);;) {
        const std::int64_t taken = std::max<std::int64_t>(count - earlier_tiles, 0);
        if (taken >= each + (owner < longer)) break;
        const std::int64_t next = earlier_tiles + taken + 1;
        if (!claimed.compare_exchange_weak(count, next, std::memory_order_relaxed)) continue;
        const std::int64_t begin = (first + taken) * loop.tile;
        loop.function(loop.context, begin, begin + std::min(loop.tile, loop.tasks - begin));
        ++finished_;
        count = next;
      }
      publish();
    }
  }

  void publish() {
    if (published_ == finished_) return;
    team_[id_].finished.store(published_ = finished_, std::memory_order_release);
  }

  // No tile starts until those that it waits for are finished, so counting them is enough. Returns
  // whether to go on.
  bool wait_for(std::int64_t tiles) {
    for (Backoff backoff; finished_ + finished_by_others_ < tiles && !is_set(stop_);) {
      finished_by_others_ = -published_;
      for (const WorkerCounts& worker : team_)
        finished_by_others_ += worker.finished.load(std::memory_order_acquire);
      if (finished_ + finished_by_others_ < tiles) backoff.wait();
    }
    return !is_set(stop_);
  }

  const std::span<WorkerCounts> team_;
  const int id_;
  const std::int32_t* const stop_;
  std::int64_t finished_ = 0;
  std::int64_t published_ = 0;
  std::int64_t finished_by_others_ = 0;  // When it last looked.
};

}  // namespace

int available_threads() {
  if (const OpenMp* const runtime = openmp()) return runtime->max_threads();
  const long asked = std::strtol(environment("OMP_NUM_THREADS").c_str(), nullptr, 10);
  if (asked > 0 && asked <= CPU_SETSIZE) return static_cast<int>(asked);
  return usable_cores();
}

void parallel_for(std::span<const ParallelLoop> loops, int team, const std::int32_t* stop) {
  int workers = 1;
  for (auto loop = loops.begin(); loop != loops.end() && workers < team; ++loop)
    workers = std::max(workers, workers_for(*loop, team));
  if (workers == 1) {
    for (const ParallelLoop& loop : loops) {
      if (loop.tasks > 0 && !is_set(stop)) loop.function(loop.context, 0, loop.tasks);
    }
    return;
  }

  thread_local std::vector<WorkerCounts> storage;
  if (std::ssize(storage) < workers) storage = std::vector<WorkerCounts>(workers);
  const std::span counts(storage.data(), workers);
  for (WorkerCounts& worker : counts) {
    worker.claimed.store(0, std::memory_order_relaxed);
    worker.finished.store(0, std::memory_order_relaxed);
  }
  run_team(team, workers, [&](int id) { LoopWorker(counts, id, stop).run(loops); });
}

}  // namespace ks
