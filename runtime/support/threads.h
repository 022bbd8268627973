#pragma once

#include <cstddef>
#include <functional>
#include <stop_token>
#include <thread>

namespace ks {

int usable_cores();

// For a thread that lasts: the host's signals are for the host's threads.
std::jthread thread_without_signals(std::function<void(const std::stop_token&)> work);

// Runs task(0) to task(count - 1) on a thread for each core, and then throws what the first that
// failed threw. The caller looks at its Watch meanwhile. If that throws, the tasks are asked to
// stop, through their tokens and through watches of their own.
void run_in_parallel(std::size_t count,
                     const std::function<void(std::size_t, const std::stop_token&)>& task);

}  // namespace ks
