#include "runtime/device/parallel_for.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <functional>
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

// The tiles [next, end), on a cache line of their own.
struct alignas(64) Share {
  std::atomic<std::int64_t> next;
  std::int64_t end;
};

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

}  // namespace

int available_threads() {
  if (const OpenMp* const runtime = openmp()) return runtime->max_threads();
  const long asked = std::strtol(environment("OMP_NUM_THREADS").c_str(), nullptr, 10);
  if (asked > 0 && asked <= CPU_SETSIZE) return static_cast<int>(asked);
  return usable_cores();
}

void parallel_for(const Grid& grid, int team, RangeFunction* function, const void* context) {
  if (grid.tasks <= 0) return;
  const std::int64_t tiles = (grid.tasks - 1) / grid.tile + 1;
  const int workers = std::min<std::int64_t>({tiles, team, grid.threads > 0 ? grid.threads : team});
  if (workers <= 1) return function(context, 0, grid.tasks);

  thread_local std::vector<Share> storage;
  if (std::ssize(storage) < workers) storage = std::vector<Share>(workers);
  Share* const shares = storage.data();
  const auto boundary = [&](int id) {
    return tiles / workers * id + std::min<std::int64_t>(id, tiles % workers);
  };
  for (int id = 0; id < workers; ++id) {
    shares[id].next.store(boundary(id), std::memory_order_relaxed);
    shares[id].end = boundary(id + 1);
  }

  run_team(team, workers, [&](int id) {
    for (int turn = 0; turn < workers; ++turn) {
      Share& share = shares[(id + turn) % workers];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const std::int64_t tile = share.next.fetch_add(1, std::memory_order_relaxed);
        if (tile >= share.end) break;
        const std::int64_t begin = tile * grid.tile;
        function(context, begin, begin + std::min(grid.tile, grid.tasks - begin));
      }
    }
  });
}

}  // namespace ks
