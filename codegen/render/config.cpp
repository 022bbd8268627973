#include "codegen/render/config.h"

#include "codegen/schedules/products/schedules.h"

namespace ks {

std::string value_text(std::string_view parameter, std::int64_t value) {
  const auto name = parameter == kSchedule ? schedule_name(value) : std::nullopt;
  return name ? std::string(*name) : std::to_string(value);
}

Config without_overlap(Config config) {
  config.erase(std::string(kOverlap));
  return config;
}

std::string to_string(const Config& config) {
  std::string text;
  for (const auto& [name, value] : config) {
    const std::string setting = name + "=" + value_text(name, value);
    // The schedule comes first, since it gives the others their meaning.
    text.insert(name == kSchedule ? 0 : text.size(), setting + " ");
  }
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace ks
