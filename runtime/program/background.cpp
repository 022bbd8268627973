#include "runtime/program/background.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <optional>
#include <span>
#include <thread>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#include "runtime/program/job_list.h"
#include "runtime/support/fork.h"
#include "runtime/support/log.h"
#include "runtime/support/threads.h"

namespace ks {

struct Subscription::Entry {
  explicit Entry(Subscriber whom)
      : store(whom.store), jobs(whom.jobs), subscriber(std::move(whom)) {}

  const std::shared_ptr<Store> store;
  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  JobList* jobs;  // Under the lock for writing, and null once the subscription ends.
  ForkSafeMutex mutex;
  std::optional<Subscriber> subscriber;  // Until the subscription ends.
  std::optional<std::int64_t> revision;  // The store's, at the last refresh.
  std::atomic<bool> is_stale = false;    // Whatever the revision.
  bool has_warned = false;
};

namespace {

using EntryPtr = std::shared_ptr<Subscription::Entry>;

constexpr std::chrono::milliseconds kTick(500);
// Calls are written only now and then, so that a short-lived process writes nothing for them.
constexpr int kTicksPerUsageReport = 20;

bool has_calls_to_report(const EntryPtr& entry) {
  return std::chrono::steady_clock::now() - entry->start >= kTicksPerUsageReport * kTick;
}

// Calls a function at every tick, until it is destroyed.
class Ticker {
 public:
  explicit Ticker(const std::function<void(int tick)>& function) {
    thread_ = thread_without_signals([this, function](const std::stop_token& stop) {
      pthread_setname_np(pthread_self(), "kernsmith");
      for (int tick = 1; sleep(stop); ++tick) function(tick);
    });
  }

  bool is_inherited() const { return fork_count_ != fork_count(); }

 private:
  bool sleep(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return !wake_.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); });
  }

  int fork_count_ = fork_count();
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

class Background {
 public:
  // Never destroyed, because a static Program may outlast any other static.
  static Background& instance() {
    static Background& background = *new Background;
    return background;
  }

  void add(EntryPtr entry) {
    start();
    const std::lock_guard lock(mutex_);
    entries_.insert(std::move(entry));
  }

  void remove(const EntryPtr& entry) {
    write_last_jobs(entry);
    {
      const std::lock_guard lock(entry->mutex);
      entry->subscriber.reset();
    }
    const std::lock_guard lock(mutex_);
    entries_.erase(entry);
  }

  void start() {
    const std::lock_guard lock(mutex_);
    forget_inherited_thread();
    if (ticker_ || is_exiting_) return;
    ticker_ = std::make_unique<Ticker>([this](int tick) {
      write_jobs(entries(), tick % kTicksPerUsageReport == 0);
      refresh(entries());
    });
  }

 private:
  Background() {
    std::atexit([] { instance().finish(); });
  }

  void finish() {
    std::unique_lock lock(mutex_);
    is_exiting_ = true;
    forget_inherited_thread();
    std::unique_ptr<Ticker> ticker = std::move(ticker_);
    lock.unlock();
    ticker.reset();
    const std::vector<EntryPtr> left = entries();
    write_jobs(left, std::ranges::any_of(left, has_calls_to_report));
  }

  // There is no thread to join.
  void forget_inherited_thread() {
    if (ticker_ && ticker_->is_inherited()) std::ignore = ticker_.release();
  }

  std::vector<EntryPtr> entries() {
    const std::lock_guard lock(mutex_);
    return {entries_.begin(), entries_.end()};
  }

  void write_jobs(std::span<const EntryPtr> entries, bool with_calls) {
    const std::lock_guard writing(writing_);
    std::map<Store*, std::vector<JobList*>> by_store;
    for (const EntryPtr& entry : entries) {
      if (entry->jobs) by_store[entry->store.get()].push_back(entry->jobs);
    }
    for (const auto& [store, lists] : by_store) JobList::write(*store, lists, with_calls);
  }

  // The rest of its model comes along, or its kernels would be weighed only against each other.
  void write_last_jobs(const EntryPtr& entry) {
    const std::vector<EntryPtr> all = entries();
    const std::lock_guard writing(writing_);
    std::vector<JobList*> lists;
    for (const EntryPtr& other : all) {
      if (other->jobs && other->store == entry->store &&
          other->jobs->shares_model_with(*entry->jobs))
        lists.push_back(other->jobs);
    }
    JobList::write(*entry->store, lists, has_calls_to_report(entry));
    entry->jobs = nullptr;
  }

  static void refresh(std::span<const EntryPtr> entries) {
    std::map<Store*, std::int64_t> revisions;
    for (const EntryPtr& entry : entries) {
      const std::lock_guard lock(entry->mutex);
      if (!entry->subscriber) continue;
      const auto [revision, is_new] = revisions.try_emplace(entry->store.get());
      if (is_new) revision->second = entry->store->revision();
      const bool has_changed = std::exchange(entry->revision, revision->second) != revision->second;
      if (!entry->is_stale.exchange(false) && !has_changed) continue;
      try {
        entry->subscriber->refresh();
      } catch (const std::exception& error) {
        if (std::exchange(entry->has_warned, true)) continue;
        warn(fmt::format("a newly tuned config is not used: {}", error.what()));
      }
    }
  }

  ForkSafeMutex mutex_;
  std::unordered_set<EntryPtr> entries_;
  std::unique_ptr<Ticker> ticker_;
  bool is_exiting_ = false;
  // Held from taking jobs until they are written, so that whoever finds none knows that they are.
  ForkSafeMutex writing_;
};

}  // namespace

Subscription::Subscription(Subscriber subscriber)
    : entry_(std::make_shared<Entry>(std::move(subscriber))) {
  Background::instance().add(entry_);
}

Subscription::~Subscription() { Background::instance().remove(entry_); }

void Subscription::refresh_soon() { entry_->is_stale = true; }

void ensure_background_thread() { Background::instance().start(); }

}  // namespace ks
