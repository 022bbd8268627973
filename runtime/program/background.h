#pragma once

// The process's one background thread. It writes programs' jobs in batches, and tells programs when
// their store's winners may have changed. It starts with the first subscription, and ends at exit.

#include <functional>
#include <memory>

#include "runtime/store/store.h"

namespace ks {

class JobList;

struct Subscriber {
  std::shared_ptr<Store> store;
  JobList* jobs = nullptr;  // Only the subscription may use it.
  std::function<void()> refresh;
};

class Subscription {
 public:
  struct Entry;

  explicit Subscription(Subscriber subscriber);
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  // Writes the last jobs. Afterwards the subscriber is not called, and no call is in progress.
  ~Subscription();

  void refresh_soon();  // Even if the store has not changed.

 private:
  std::shared_ptr<Entry> entry_;
};

// A forked child has its parent's subscriptions, but no thread until it subscribes or calls this.
void ensure_background_thread();

}  // namespace ks
