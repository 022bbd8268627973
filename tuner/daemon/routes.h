#pragma once

#include <optional>
#include <string>

#include "tuner/daemon/http.h"
#include "tuner/daemon/service.h"

namespace ks {

// The API (docs/daemon.md). With a token, every request must carry it. The service must outlive it.
HttpHandler api_handler(TuningService& service, const std::optional<std::string>& token);

}  // namespace ks
