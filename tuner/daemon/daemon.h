#pragma once

// kernsmithd (docs/daemon.md).

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "tuner/queue/job_runner.h"

namespace ks {

struct DaemonOptions {
  std::string store;                 // Empty for the default.
  std::vector<std::string> devices;  // Empty for all.
  double budget_seconds = kDefaultJobSeconds;
  double patience_seconds = 20;                 // For each job. See TuneOptions.
  std::string socket;                           // Empty for the default.
  std::string tcp_address;                      // "HOST:PORT". Empty for no TCP.
  std::string token;                            // What requests over TCP must carry.
  bool accepts_source = false;                  // Over TCP. The socket is the owner's in any case.
  std::function<void(const std::string&)> log;  // Called from several threads.
};

// Does the store's jobs and serves the API, until it is stopped. A job in progress then goes back
// to the queue. Throws std::invalid_argument for a bad option, and std::runtime_error if the store,
// a named device or an address cannot be used.
void run_daemon(const DaemonOptions& options, const std::stop_token& stop);

}  // namespace ks
