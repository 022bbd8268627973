#pragma once

#include <string>

#include "runtime/store/records.h"
#include "runtime/support/digest.h"

namespace ks {

// Names a job, and then its winner, in the API and the log.
inline std::string job_id(const TuningKey& key) {
  return digest({key.kernel, key.bucket, key.device, std::to_string(key.threads)}).substr(0, 16);
}

}  // namespace ks
