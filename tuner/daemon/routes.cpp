#include "tuner/daemon/routes.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/store/exchange.h"
#include "tuner/daemon/gains_json.h"
#include "tuner/daemon/job_id.h"
#include "tuner/daemon/metrics.h"
#include "tuner/daemon/submission.h"

namespace ks {
namespace {

using Json = nlohmann::ordered_json;

HttpResponse respond(const Json& json, int status = 200) {
  // A message may quote input that is not UTF-8.
  return {status, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"};
}

HttpResponse refuse(int status, const std::string& reason) {
  return respond({{"error", reason}}, status);
}

// Its time tells nothing of how much of `given` is right.
bool equals_secret(std::string_view given, std::string_view secret) {
  std::size_t difference = given.size() ^ secret.size();
  for (std::size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

Json device_json(const DeviceInfo& device) {
  return {{"name", device.name}, {"model", device.model}, {"estimated", device.estimated}};
}

Json job_json(const TuningKey& key, const std::string& name, const char* state) {
  return {{"id", job_id(key)},     {"state", state},       {"name", name},
          {"kernel", key.kernel},  {"bucket", key.bucket}, {"model", key.device},
          {"threads", key.threads}};
}

Json job_json(const JobStatus& job, std::span<const LaneStatus> lanes) {
  Json json = job_json(job.key, job.label, name_of(job.state));
  json["operation"] = job.operation;
  json["uses"] = job.uses;
  json["run_seconds"] = job.seconds;
  json["attempts"] = job.attempts;
  if (!job.error.empty()) json["error"] = job.error;
  for (const LaneStatus& lane : lanes) {
    if (lane.job != job.key) continue;
    json["progress"] = {{"device", lane.device.name},
                        {"fraction", lane.fraction},
                        {"timed", lane.timed},
                        {"put_off", lane.put_off}};
  }
  return json;
}

// The answer to one request.
class Call {
 public:
  Call(TuningService& service, const HttpRequest& request, bool accepts_source)
      : service_(service),
        queue_(service.store()),
        request_(request),
        accepts_source_(accepts_source) {
    const std::size_t mark = request.target.find('?');
    path_ = request.target.substr(0, mark);
    if (mark != std::string::npos) query_ = decode_query(request.target.substr(mark + 1));
  }

  HttpResponse answer() {
    if (is("GET", "/v1/health")) return health();
    if (is("GET", "/metrics")) return {200, render_metrics(service_), "text/plain; version=0.0.4"};
    if (is("GET", "/v1/device")) return device();
    if (is("POST", "/v1/jobs")) return submit();
    if (is("GET", "/v1/jobs")) return list_jobs();
    if (is("GET", "/v1/jobs/")) return show_job();
    if (is("DELETE", "/v1/jobs/")) return cancel_job();
    if (is("GET", "/v1/winners")) return {200, to_json({.winners = service_.store().winners()})};
    if (is("GET", "/v1/winners/")) return show_winner();
    if (is("GET", "/v1/models")) return respond(gains_json(gains_of(service_.store())));
    if (methods_.empty()) throw Refusal(404, "there is nothing at " + path_);
    throw Refusal(405, fmt::format("{} takes only{}", path_, methods_));
  }

 private:
  // A route that ends in "/" is followed by an id.
  bool is(std::string_view method, std::string_view route) {
    if (route.ends_with('/') ? !path_.starts_with(route) : path_ != route) return false;
    id_ = path_.substr(route.size());
    methods_ += fmt::format(" {}", method);
    return request_.method == method;
  }

  HttpResponse health() {
    if (!queue_.is_writable()) {
      throw Refusal(503, "no job can be stored: " + service_.store().problem());
    }
    Json devices = Json::array();
    for (const DeviceInfo& device : service_.devices().usable({})) {
      devices.push_back(device_json(device));
    }
    return respond({{"status", "ok"}, {"version", KERNSMITH_VERSION}, {"devices", devices}});
  }

  HttpResponse device() {
    const auto name = std::ranges::find(query_, "name", &Query::value_type::first);
    return respond(device_json(service_.devices().find(name == query_.end() ? "" : name->second)));
  }

  HttpResponse submit() {
    if (holds_source(request_.body) && !accepts_source_)
      throw Refusal(403,
                    "a kernel's source is taken over TCP only by `kernsmithd --accept-source`");
    const Submission submission = submit_package(service_, unpack(request_.body), query_);
    const std::vector<JobStatus> queued = queue_.list();
    const std::vector<LaneStatus> lanes = service_.lanes();
    Json jobs = Json::array();
    for (const auto& [key, steps] : submission.kernels) {
      const auto job = std::ranges::find(queued, key, &JobStatus::key);
      jobs.push_back(job == queued.end() ? job_json(key, submission.name, "done")
                                         : job_json(*job, lanes));
      jobs.back()["indices"] = steps;
    }
    return respond({{"device", device_json(submission.device)}, {"jobs", jobs}}, 202);
  }

  HttpResponse list_jobs() {
    const std::vector<LaneStatus> lanes = service_.lanes();
    Json jobs = Json::array();
    for (const JobStatus& job : queue_.list()) jobs.push_back(job_json(job, lanes));
    return respond({{"jobs", jobs}});
  }

  HttpResponse show_job() {
    // In this order, since a job may become a winner in between.
    if (const auto job = with_id(queue_.list())) return respond(job_json(*job, service_.lanes()));
    const auto winner = with_id(service_.store().winners());
    if (!winner) fail_to_find("job");
    return respond(job_json(winner->key, winner->label, "done"));
  }

  HttpResponse cancel_job() {
    const auto job = with_id(queue_.list());
    if (!job) fail_to_find("unfinished job");
    if (!queue_.remove(job->key)) throw std::runtime_error(service_.store().problem());
    return respond(job_json(job->key, job->label, "cancelled"));
  }

  HttpResponse show_winner() {
    const auto winner = with_id(service_.store().winners());
    if (!winner) fail_to_find("winner");
    return {200,
            to_json({.winners = {*winner},
                     .measurements = {{winner->key, service_.store().measurements(winner->key)}}})};
  }

  template <typename Row>
  std::optional<Row> with_id(const std::vector<Row>& rows) const {
    const auto row = std::ranges::find(rows, id_, [](const Row& r) { return job_id(r.key); });
    return row == rows.end() ? std::nullopt : std::optional(*row);
  }

  [[noreturn]] void fail_to_find(const char* what) {
    // A store that is locked seems empty.
    if (service_.store().revision() < 0) throw Refusal(503, service_.store().problem());
    throw Refusal(404, fmt::format("no {} has the id '{}'", what, id_));
  }

  TuningService& service_;
  JobQueue queue_;
  const HttpRequest& request_;
  bool accepts_source_;
  std::string path_;
  Query query_;
  std::string id_;
  std::string methods_;  // Those of the routes that have matched the path.
};

}  // namespace

HttpHandler api_handler(TuningService& service, const ApiAccess& access) {
  HttpHandler handler{.refuse = refuse};
  if (access.token) {
    handler.screen = [secret = "Bearer " + *access.token](const HttpRequest& request) {
      return equals_secret(request.authorization, secret)
                 ? std::nullopt
                 : std::optional(refuse(401, "the token is wrong or missing"));
    };
  }
  handler.answer = [&service, accepts_source = access.accepts_source](const HttpRequest& request) {
    try {
      return Call(service, request, accepts_source).answer();
    } catch (const Refusal& refusal) {
      return refuse(refusal.status, refusal.what());
    } catch (const std::invalid_argument& error) {
      return refuse(400, error.what());
    } catch (const std::exception& error) {
      return refuse(500, error.what());
    }
  };
  return handler;
}

}  // namespace ks
