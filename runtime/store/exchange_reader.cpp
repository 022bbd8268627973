// From JSON that anybody may have written to an Exchange that a store can hold.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/descriptor/descriptor.h"
#include "codegen/descriptor/json.h"
#include "codegen/descriptor/spelling.h"
#include "runtime/program/tuning_key.h"
#include "runtime/store/exchange.h"
#include "runtime/store/rows.h"

namespace ks {
namespace {

using descriptor::Cursor;

constexpr std::int64_t kVersion = 1;
constexpr std::int64_t kMostThreads = 1 << 16;
constexpr std::int64_t kLargestCount = std::int64_t{1} << 60;
constexpr double kLongestTime = 1e6;

bool is_made_of(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

std::int64_t read_count(const Cursor& value, std::int64_t most = kLargestCount) {
  const std::int64_t count = value.integer();
  if (count < 0 || count > most) value.fail_type(fmt::format("an integer from 0 to {}", most));
  return count;
}

std::vector<std::int64_t> read_counts(const Cursor& list) {
  std::vector<std::int64_t> counts;
  for (const Cursor& item : list.items()) counts.push_back(read_count(item));
  return counts;
}

// These four take a field that may be left out.
std::int64_t count_in(const Cursor& record, std::string_view key) {
  const std::optional<Cursor> value = record.find(key);
  return value ? read_count(*value) : 0;
}

double time_in(const Cursor& record, std::string_view key) {
  const std::optional<Cursor> value = record.find(key);
  if (!value) return 0;
  const Scalar number = value->scalar();
  const double time = number.dtype() == DType::Float64 ? number.real() : read_count(*value);
  if (std::isnan(time) || time < 0 || time > kLongestTime) {
    value->fail_type(fmt::format("a number from 0 to {}", kLongestTime));
  }
  return time;
}

std::string text_in(const Cursor& record, std::string_view key) {
  const std::optional<Cursor> value = record.find(key);
  return value ? value->string() : "";
}

std::vector<Cursor> list_in(const Cursor& record, std::string_view key) {
  const std::optional<Cursor> value = record.find(key);
  return value ? value->items() : std::vector<Cursor>();
}

// `seen` holds the keys of the list's earlier records.
TuningKey read_tuning_key(const Cursor& record, std::set<TuningKey>& seen) {
  TuningKey key{.kernel = record["kernel"].string(),
                .bucket = record["bucket"].string(),
                .device = record["model"].string(),
                .threads = static_cast<int>(read_count(record["threads"], kMostThreads))};
  if (key.kernel.size() != 32 || !is_made_of(key.kernel, "0123456789abcdef")) {
    record["kernel"].fail_type("32 hexadecimal digits");
  }
  if (!is_made_of(key.bucket, "0123456789,")) record["bucket"].fail_type("sizes such as \"64,8\"");
  if (key.device.empty()) record["model"].fail_type("a device's model");
  if (!seen.insert(key).second) {
    record.fail("an earlier entry has the same kernel, bucket, model and threads");
  }
  return key;
}

// Whether it is legal depends on the kernel, and is checked each time that it would be used.
Config read_config(const Cursor& object) {
  Config config;
  for (const Cursor& member : object.members()) {
    if (member.key().empty() || !is_made_of(descriptor::lower_case(member.key()),
                                            "abcdefghijklmnopqrstuvwxyz0123456789_")) {
      member.fail("this is no parameter's name");
    }
    config[member.key()] = member.integer();
  }
  return config;
}

Measurement read_trial(const Cursor& record, bool estimated) {
  record.allow_keys({"config", "outcome", "seconds", "spread", "detail"});
  const std::optional<Measurement::Outcome> outcome = find_outcome(record["outcome"].string());
  if (!outcome) record["outcome"].fail_type("an outcome such as \"timed\" or \"wrong\"");
  return {.config = read_config(record["config"]),
          .outcome = *outcome,
          .seconds = time_in(record, "seconds"),
          .spread = time_in(record, "spread"),
          .estimated = estimated,
          .detail = text_in(record, "detail")};
}

void add_winner(Exchange& exchange, const Cursor& record, std::set<TuningKey>& seen) {
  record.allow_keys({"name", "kernel", "bucket", "model", "threads", "config", "pinned", "sizes",
                     "skeleton", "vector_type", "bytes_moved", "seconds", "default_seconds",
                     "spread", "estimated", "measurements"});
  const Winner& winner = exchange.winners.emplace_back(
      Winner{.key = read_tuning_key(record, seen),
             .config = read_config(record["config"]),
             .sizes = read_counts(record["sizes"]),
             .seconds = time_in(record, "seconds"),
             .default_seconds = time_in(record, "default_seconds"),
             .spread = time_in(record, "spread"),
             .estimated = record["estimated"].boolean(),
             .pinned = record.find("pinned") && record["pinned"].boolean(),
             .label = text_in(record, "name"),
             .kind = text_in(record, "skeleton"),
             .vector_type = text_in(record, "vector_type"),
             .bytes_moved = count_in(record, "bytes_moved")});
  if (const std::string bucket = bucket_of(winner.sizes); bucket != winner.key.bucket) {
    record["bucket"].fail_type(fmt::format("\"{}\", for these sizes", bucket));
  }
  if (winner.estimated != winner.key.device.starts_with("Kernsmith simulator")) {
    record["estimated"].fail("the simulator's times are estimates, and no other device's are");
  }
  for (const Cursor& trial : list_in(record, "measurements")) {
    exchange.measurements[winner.key].push_back(read_trial(trial, winner.estimated));
  }
}

struct KnownDescriptor {
  std::shared_ptr<const std::string> text;
  std::vector<Dim> dims;
};

std::map<std::string, KnownDescriptor> read_descriptors(const Cursor& root) {
  std::map<std::string, KnownDescriptor> descriptors;
  if (!root.find("descriptors")) return descriptors;
  for (const Cursor& member : root["descriptors"].members()) {
    const auto text = std::make_shared<const std::string>(member.string());
    try {
      descriptors[member.key()] = {text, parse_descriptor(*text).dims};
    } catch (const std::invalid_argument& error) {
      member.fail(error.what());
    }
  }
  return descriptors;
}

Job read_job(const Cursor& record, const std::map<std::string, KnownDescriptor>& descriptors,
             std::set<TuningKey>& seen) {
  record.allow_keys(
      {"name", "kernel", "bucket", "model", "threads", "device", "descriptor", "dims", "uses"});
  const auto known = descriptors.find(record["descriptor"].string());
  if (known == descriptors.end()) record["descriptor"].fail_type("a key of \"descriptors\"");
  Job job{.key = read_tuning_key(record, seen),
          .descriptor = known->second.text,
          .dims = read_counts(record["dims"]),
          .device = record["device"].string(),
          .label = text_in(record, "name"),
          .uses = count_in(record, "uses")};
  const auto allows = [](const Dim& dim, std::int64_t n) { return dim.min <= n && n <= dim.max; };
  if (!std::ranges::equal(known->second.dims, job.dims, allows)) {
    record["dims"].fail("expected a size for each of the descriptor's dims, within its bounds");
  }
  return job;
}

Exchange read_exchange(const Cursor& root) {
  if (text_in(root, "format") != "kernsmith-tuning") {
    root.fail("it is not from `kernsmith db export`, whose \"format\" is \"kernsmith-tuning\"");
  }
  if (const std::int64_t version = root["version"].integer(); version != kVersion) {
    root["version"].fail(fmt::format("it is {}, and this Kernsmith reads {}", version, kVersion));
  }
  root.allow_keys({"format", "version", "winners", "jobs", "descriptors"});

  Exchange exchange;
  std::set<TuningKey> seen;
  for (const Cursor& record : list_in(root, "winners")) add_winner(exchange, record, seen);
  seen.clear();
  const std::map<std::string, KnownDescriptor> descriptors = read_descriptors(root);
  for (const Cursor& record : list_in(root, "jobs")) {
    exchange.jobs.push_back(read_job(record, descriptors, seen));
  }
  return exchange;
}

}  // namespace

Exchange parse_exchange(std::string_view text) {
  return descriptor::without_root_name([&] {
    const descriptor::Json json = descriptor::parse_json(text, {.bytes = kMostExchangeBytes});
    return read_exchange(Cursor(json));
  });
}

}  // namespace ks
