#pragma once

#include <mutex>

namespace ks {

// How many forks lie between this process and the one that loaded the library. What was made at
// another count, such as a thread or a connection, belongs to an ancestor.
int fork_count();

// Whether fork() would wait for this thread, which then must not wait for one that may be forking.
bool holds_up_forks();

// A mutex that fork() waits for, so that a child never finds it locked or its data half changed.
class ForkSafeMutex {
 public:
  void lock();
  bool try_lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace ks
