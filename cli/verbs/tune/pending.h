#pragma once

// The jobs that programs have left.

#include <span>

#include "cli/verbs/report.h"
#include "runtime/store/jobs.h"

namespace ks::cli {

// `tune --pending`, with `seconds` for each job. False if one failed, or it was interrupted.
bool tune_pending(const CommonOptions& common, double seconds, bool retry);

Json queue_json(std::span<const JobStatus> jobs);  // How many are in each state.
// What is in the queue, if anything, and what to do about it.
void print_queue(std::span<const JobStatus> jobs, bool has_daemon);

}  // namespace ks::cli
