#pragma once

#include <nlohmann/json_fwd.hpp>

#include "tuner/gains.h"

namespace ks {

// The members `models` and `stale`, as the API and `kernsmith db list` give them.
nlohmann::ordered_json gains_json(const Gains& gains);

}  // namespace ks
