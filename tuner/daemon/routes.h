#pragma once

#include <optional>
#include <string>

#include "tuner/daemon/http.h"
#include "tuner/daemon/service.h"

namespace ks {

struct ApiAccess {
  std::optional<std::string> token;  // Every request must carry it.
  bool accepts_source = false;       // Which is to let the client run any code here.
};

// The API (docs/daemon.md). The service must outlive it.
HttpHandler api_handler(TuningService& service, const ApiAccess& access);

}  // namespace ks
