#include "runtime/device/thread_team.h"

#include <memory>
#include <tuple>

#include "runtime/support/fork.h"
#include "runtime/support/threads.h"

namespace ks {
namespace {

struct TeamOwner {
  ~TeamOwner() { forget_if_inherited(); }

  // There are no threads to wake or to join.
  void forget_if_inherited() {
    if (made_at_fork != fork_count()) std::ignore = team.release();
    made_at_fork = fork_count();
  }

  std::unique_ptr<ThreadTeam> team;
  int made_at_fork = 0;
};

}  // namespace

ThreadTeam& ThreadTeam::of_this_thread() {
  thread_local TeamOwner owner;
  owner.forget_if_inherited();
  if (!owner.team) owner.team = std::make_unique<ThreadTeam>();
  return *owner.team;
}

void ThreadTeam::run(int workers, const std::function<void(int)>& work) {
  while (std::ssize(helpers_) + 1 < workers) {
    helpers_.push_back(thread_without_signals([this](const std::stop_token& stop) { help(stop); }));
  }
  std::unique_lock lock(mutex_);
  work_ = &work;
  unclaimed_ = workers - 1;
  lock.unlock();
  has_work_.notify_all();
  work(0);
  lock.lock();
  unclaimed_ = 0;
  is_done_.wait(lock, [&] { return working_ == 0; });
}

void ThreadTeam::help(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return unclaimed_ > 0; })) {
    const int id = unclaimed_--;
    ++working_;
    lock.unlock();
    (*work_)(id);
    lock.lock();
    if (--working_ == 0) is_done_.notify_one();
  }
}

}  // namespace ks
