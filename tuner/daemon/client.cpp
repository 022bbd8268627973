#include "tuner/daemon/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "codegen/render/render.h"
#include "runtime/program/tuning_key.h"
#include "runtime/store/exchange.h"
#include "runtime/store/jobs.h"
#include "runtime/user/package.h"
#include "runtime/user/translation.h"
#include "tuner/daemon/http.h"
#include "tuner/daemon/query.h"
#include "tuner/measure/stopwatch.h"

namespace ks {
namespace {

using Json = nlohmann::json;

constexpr std::chrono::milliseconds kPoll(250);
constexpr double kLongestSilenceSeconds = 60;  // Enough for a daemon to be restarted.

struct NotFound : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Calls `read` on a response, and blames the server for one of the wrong form.
template <typename Read>
auto read_json(const std::string& url, const std::string& text, const Read& read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    throw std::runtime_error(
        fmt::format("{} does not answer as kernsmithd: {}", url, error.what()));
  }
}

DeviceInfo read_device(const Json& json) {
  return {.name = json.at("name"),
          .model = json.at("model"),
          .target = {.kind = json.at("name") == "cpu" ? Target::Kind::Cpu : Target::Kind::Cuda},
          .estimated = json.at("estimated")};
}

struct RemoteJob {
  std::string id;
  TuningKey key;
  std::vector<int> steps;
};

std::vector<RemoteJob> read_jobs(const Json& json) {
  std::vector<RemoteJob> jobs;
  for (const Json& job : json.at("jobs")) {
    jobs.push_back({job.at("id"),
                    {job.at("kernel"), job.at("bucket"), job.at("model"), job.at("threads")},
                    job.at("indices")});
  }
  return jobs;
}

Query query_for(const Graph& graph, const DimValues& dims, const TuneOptions& options) {
  Query query = {{"device", options.device}, {"budget", fmt::format("{}", options.budget_seconds)}};
  for (std::size_t k = 0; k < dims.size(); ++k) {
    query.emplace_back("dim." + graph.dims[k].name, std::to_string(dims[k]));
  }
  return query;
}

// Another version may fuse differently, and then its winners would serve no program here.
KernelReport local_kernel(const RemoteJob& job, const Pipeline& pipeline, const DimValues& dims) {
  const int first = job.steps.empty() ? -1 : job.steps.front();
  if (first < 0 || first >= std::ssize(pipeline.steps) ||
      tuning_key(pipeline.steps[first], dims, {}).kernel != job.key.kernel) {
    throw std::runtime_error("the server makes other kernels, so it is another Kernsmith version");
  }
  const Step& step = pipeline.steps[first];
  return {.steps = job.steps,
          .origins = step.origins,
          .kind = std::string(kind_name(*step.kernel)),
          .bytes_moved = bytes_moved({*step.kernel, {}, dims})};
}

// Takes only what was asked for.
void keep_winner(Store& store, const TuningKey& key, const std::string& text,
                 KernelReport& kernel) {
  Exchange sent;
  try {
    sent = parse_exchange(text);
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error(fmt::format("the server's winner is not valid: {}", error.what()));
  }
  const auto winner = std::ranges::find(sent.winners, key, &Winner::key);
  if (winner == sent.winners.end()) throw std::runtime_error("the server sent another winner");
  const Exchange wanted{.winners = {*winner}, .measurements = {{key, sent.measurements[key]}}};
  if (merge(store, wanted).refused > 0) {
    kernel.error =
        "a search here has found the server's winner wrong: " + to_string(winner->config);
    return;
  }
  kernel.baseline.seconds = winner->default_seconds;
  kernel.best = {winner->config, winner->vector_type, winner->seconds,
                 winner->spread * winner->seconds};
}

}  // namespace

DaemonClient::DaemonClient(std::string url, const std::string& token)
    : url_(std::move(url)), authorization_(token.empty() ? "" : "Bearer " + token) {
  if (std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; })) {
    throw std::invalid_argument("a token must be printable ASCII, with no spaces");
  }
}

DeviceInfo DaemonClient::find_device(const std::string& name) const {
  return read_json(url_, call("GET", "/v1/device?" + encode_query({{"name", name}})), read_device);
}

TuneReport DaemonClient::tune(const std::string& descriptor, const TuneOptions& options) const {
  const Stopwatch stopwatch;
  const Translation translation =
      translate(descriptor, options.kernels, find_device(options.device).target);
  const auto& [graph, pipeline] = translation;
  const DimValues dims = dims_to_check_at(translation, dims_to_tune_at(graph, options.dims));
  const std::shared_ptr<Store> store = Store::open(options.store);
  JobQueue(*store).require_writable();

  const std::string answer =
      call("POST", "/v1/jobs?" + encode_query(query_for(graph, dims, options)),
           pack(descriptor, options.kernels));
  const std::vector<RemoteJob> jobs = read_json(url_, answer, read_jobs);
  const DeviceInfo device =
      read_json(url_, answer, [](const Json& json) { return read_device(json.at("device")); });

  TuneReport report{.device = device.model, .estimated = device.estimated};
  const int count = static_cast<int>(jobs.size());
  for (int k = 0; k < count; ++k) {
    KernelReport& kernel = report.kernels.emplace_back(local_kernel(jobs[k], pipeline, dims));
    kernel.error = await(jobs[k].id, {0, k, count, kernel}, kernel, options);
    kernel.candidates = {};
    if (!kernel.error.empty()) continue;
    keep_winner(*store, jobs[k].key, call("GET", "/v1/winners/" + jobs[k].id), kernel);
  }
  report.elapsed_seconds = stopwatch.seconds();
  return report;
}

std::string DaemonClient::await(const std::string& id, TuneProgress progress, KernelReport& kernel,
                                const TuneOptions& options) const {
  for (Stopwatch silence;; std::this_thread::sleep_for(kPoll)) {
    std::string answer;
    try {
      answer = call("GET", "/v1/jobs/" + id);
    } catch (const NotFound&) {
      return "its job was cancelled";
    } catch (const std::runtime_error&) {
      if (silence.seconds() > kLongestSilenceSeconds) throw;
      continue;
    }
    silence = Stopwatch();
    const std::string state = read_json(url_, answer, [&](const Json& job) {
      const Json running = job.value("progress", Json::object());
      const double done = (progress.kernel + running.value("fraction", 0.0)) / progress.kernels;
      progress.fraction = std::clamp(done, progress.fraction, 1.0);
      progress.waiting = running.empty() && !job.contains("error");
      progress.put_off = running.value("put_off", false);
      kernel.candidates.timed = running.value("timed", 0);
      kernel.error = job.value("error", "");
      return job.at("state").get<std::string>();
    });
    if (state == "done") return "";
    if (state == name_of(JobState::SetAside)) return "the server has set it aside: " + kernel.error;
    if (options.on_progress) options.on_progress(progress);
  }
}

std::string DaemonClient::call(const char* method, const std::string& target,
                               std::string body) const {
  HttpResponse response = send_request(url_, {method, target, authorization_, std::move(body)});
  if (response.status / 100 == 2) return std::move(response.body);
  const auto reason = [](const Json& json) { return json.at("error").get<std::string>(); };
  const std::string message = fmt::format("{}: {}", url_, read_json(url_, response.body, reason));
  if (response.status == 400 || response.status == 413) throw std::invalid_argument(message);
  if (response.status == 401) throw std::runtime_error(message + " (set KERNSMITH_TOKEN)");
  if (response.status == 404) throw NotFound(message);
  throw std::runtime_error(message);
}

}  // namespace ks
