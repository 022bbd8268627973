#include "runtime/support/fork.h"

#include <pthread.h>

#include <atomic>

namespace ks {
namespace {

// Every holder of a ForkSafeMutex is a reader, and fork() is the writer.
pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
thread_local int mutexes_held = 0;
std::atomic<int> forks = 0;

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); },
                 [] {
#ifdef __SANITIZE_THREAD__
                   pthread_rwlock_unlock(&gate);  // It does not see an assignment as a release.
#endif
                   // The child's thread has another id, so it cannot unlock the parent's lock.
                   gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
                   ++forks;
                 });
}

}  // namespace

int fork_count() { return forks.load(std::memory_order_relaxed); }

bool holds_up_forks() { return mutexes_held > 0; }

void ForkSafeMutex::lock() {
  if (mutexes_held++ == 0) pthread_rwlock_rdlock(&gate);
  mutex_.lock();
}

bool ForkSafeMutex::try_lock() {
  if (mutexes_held == 0 && pthread_rwlock_tryrdlock(&gate) != 0) return false;
  if (mutex_.try_lock()) {
    ++mutexes_held;
    return true;
  }
  if (mutexes_held == 0) pthread_rwlock_unlock(&gate);
  return false;
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  if (--mutexes_held == 0) pthread_rwlock_unlock(&gate);
}

}  // namespace ks
