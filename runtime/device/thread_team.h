#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ks {

// Threads of our own, for where OpenMP's cannot be used. As there, each calling thread has a team.
class ThreadTeam {
 public:
  static ThreadTeam& of_this_thread();

  // Runs work(0) on this thread, and each of work(1) to work(workers - 1) if a helper wakes in time
  // to start it before that ends.
  void run(int workers, const std::function<void(int)>& work);

 private:
  void help(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable is_done_;
  const std::function<void(int)>* work_ = nullptr;
  int unclaimed_ = 0;  // The highest id that no helper has taken.
  int working_ = 0;
  std::vector<std::jthread> helpers_;
};

}  // namespace ks
