#include "tuner/daemon/gains_json.h"

#include <nlohmann/json.hpp>

namespace ks {

nlohmann::ordered_json gains_json(const Gains& gains) {
  auto models = nlohmann::ordered_json::array();
  for (const ModelGain& model : gains.models) {
    models.push_back({{"name", model.name},
                      {"model", model.device},
                      {"threads", model.threads},
                      {"kernels", model.kernels},
                      {"tuned", model.tuned},
                      {"tuned_share", model.tuned_share},
                      {"default_seconds", model.default_seconds},
                      {"seconds", model.seconds},
                      {"gain", nullptr},
                      {"estimated", model.estimated}});
    if (const std::optional<double> gain = model.gain()) models.back()["gain"] = *gain;
  }
  auto stale = nlohmann::ordered_json::array();
  for (const auto& [winner, reason] : gains.stale) {
    stale.push_back({{"name", winner.label},
                     {"kernel", winner.key.kernel},
                     {"bucket", winner.key.bucket},
                     {"model", winner.key.device},
                     {"threads", winner.key.threads},
                     {"reason", name_of(reason)}});
  }
  return {{"models", models}, {"stale", stale}};
}

}  // namespace ks
