#include "runtime/program/background.h"

#include <fmt/core.h>
#include <pthread.h>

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

#include "runtime/support/fork.h"
#include "runtime/support/log.h"
#include "runtime/support/threads.h"

namespace ks {

struct Subscription::Entry {
  explicit Entry(Subscriber whom) : store(whom.store), subscriber(std::move(whom)) {}

  const std::shared_ptr<Store> store;
  ForkSafeMutex mutex;
  std::optional<Subscriber> subscriber;  // Until the subscription ends.
  std::optional<std::int64_t> revision;  // The store's, at the last refresh.
  std::atomic<bool> is_stale = false;    // Whatever the revision.
  bool has_warned = false;
};

namespace {

using EntryPtr = std::shared_ptr<Subscription::Entry>;

constexpr std::chrono::milliseconds kTick(500);
constexpr int kTicksPerUsageReport = 20;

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
    write_jobs({&entry, 1}, false);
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
    write_jobs(entries(), false);
  }

  // There is no thread to join.
  void forget_inherited_thread() {
    if (ticker_ && ticker_->is_inherited()) std::ignore = ticker_.release();
  }

  std::vector<EntryPtr> entries() {
    const std::lock_guard lock(mutex_);
    return {entries_.begin(), entries_.end()};
  }

  void write_jobs(std::span<const EntryPtr> entries, bool with_uses) {
    const std::lock_guard writing(writing_);
    std::map<Store*, std::vector<Job>> batches;
    for (const EntryPtr& entry : entries) {
      const std::lock_guard lock(entry->mutex);
      if (!entry->subscriber) continue;
      for (Job& job : entry->subscriber->take_jobs(with_uses)) {
        batches[entry->store.get()].push_back(std::move(job));
      }
    }
    for (const auto& [store, jobs] : batches) store->put_jobs(jobs);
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
