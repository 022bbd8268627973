// An Exchange as JSON, with a line for each field or measurement, so that diffs read well.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "codegen/descriptor/text.h"
#include "runtime/store/exchange.h"
#include "runtime/store/rows.h"
#include "runtime/support/digest.h"

namespace ks {
namespace {

using Json = nlohmann::ordered_json;

Json record(const std::string& label, const TuningKey& key) {
  return {{"name", label},
          {"kernel", key.kernel},
          {"bucket", key.bucket},
          {"model", key.device},
          {"threads", key.threads}};
}

Json record(const Winner& winner) {
  Json json = record(winner.label, winner.key);
  json.update({{"config", winner.config},
               {"pinned", winner.pinned},
               {"sizes", winner.sizes},
               {"skeleton", winner.kind},
               {"vector_type", winner.vector_type},
               {"bytes_moved", winner.bytes_moved},
               {"seconds", winner.seconds},
               {"default_seconds", winner.default_seconds},
               {"spread", winner.spread},
               {"estimated", winner.estimated}});
  return json;
}

Json record(const Measurement& measurement) {
  Json json = {{"config", measurement.config}, {"outcome", name_of(measurement.outcome)}};
  if (measurement.seconds > 0) json["seconds"] = measurement.seconds;
  if (measurement.spread > 0) json["spread"] = measurement.spread;
  if (!measurement.detail.empty()) json["detail"] = measurement.detail;
  return json;
}

void add_jobs(Json& document, const std::vector<Job>& jobs) {
  std::map<const std::string*, std::string> ids;
  std::map<std::string, std::string> descriptors;
  for (const Job& job : jobs) {
    std::string& id = ids[job.descriptor.get()];
    if (id.empty()) {
      id = digest({*job.descriptor});
      descriptors[id] = descriptor::to_utf8(*job.descriptor);  // It may be in UTF-16.
    }
    document["jobs"]
        .emplace_back(record(job.label, job.key))
        .update(
            {{"device", job.device}, {"descriptor", id}, {"dims", job.dims}, {"uses", job.uses}});
  }
  if (!jobs.empty()) document["descriptors"] = descriptors;
}

// A compiler's message need not be valid UTF-8.
std::string on_one_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// The document, its members and their records are spread over lines, and so are lists of records.
void write(std::string& text, const Json& json, std::size_t depth) {
  const bool holds_records = json.is_array() && !json.empty() && json.front().is_object();
  if (!holds_records && (!json.is_object() || depth > 2)) {
    text += on_one_line(json);
    return;
  }
  text += holds_records ? '[' : '{';
  const char* separator = "";
  for (const auto& member : json.items()) {
    text += fmt::format("{}\n{:{}}", std::exchange(separator, ","), "", 2 * depth + 2);
    if (!holds_records) text += on_one_line(member.key()) + ": ";
    write(text, member.value(), depth + 1);
  }
  text += '\n' + std::string(2 * depth, ' ') + (holds_records ? ']' : '}');
}

}  // namespace

std::string to_json(const Exchange& exchange) {
  Json document = {{"format", "kernsmith-tuning"}, {"version", 1}, {"winners", Json::array()}};
  for (const Winner& winner : exchange.winners) {
    Json& json = document["winners"].emplace_back(record(winner));
    const auto search = exchange.measurements.find(winner.key);
    if (search == exchange.measurements.end()) continue;
    for (const Measurement& tried : search->second) json["measurements"].push_back(record(tried));
  }
  add_jobs(document, exchange.jobs);

  std::string text;
  write(text, document, 0);
  return text + '\n';
}

}  // namespace ks
