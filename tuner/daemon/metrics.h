#pragma once

#include <string>

#include "tuner/daemon/service.h"

namespace ks {

// In Prometheus's text format.
std::string render_metrics(const TuningService& service);

}  // namespace ks
