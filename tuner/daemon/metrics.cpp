#include "tuner/daemon/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace ks {
namespace {

// In the order of JobResult::Kind.
constexpr std::array kResults = {"tuned", "failed", "cancelled", "interrupted"};

// Labels hold only our own words, and so need no escapes.
class Page {
 public:
  void begin(const char* name, const char* type, const char* help) {
    name_ = name;
    text_ += fmt::format("# HELP kernsmith_{0} {1}\n# TYPE kernsmith_{0} {2}\n", name, help, type);
  }

  void add(const std::string& labels, auto value) {
    text_ +=
        fmt::format("kernsmith_{}{} {}\n", name_, labels.empty() ? "" : "{" + labels + "}", value);
  }

  const std::string& text() const { return text_; }

 private:
  const char* name_ = "";
  std::string text_;
};

std::string labels(const LaneStatus& lane, const char* name = nullptr, const char* value = "") {
  const std::string device = fmt::format(R"(device="{}")", lane.device.name);
  return name ? fmt::format(R"({},{}="{}")", device, name, value) : device;
}

}  // namespace

std::string render_metrics(const TuningService& service) {
  const std::vector<JobStatus> jobs = JobQueue(service.store()).list();
  const std::vector<LaneStatus> lanes = service.lanes();
  Page page;

  page.begin("jobs", "gauge", "Jobs in the queue.");
  for (const JobState state : kJobStates) {
    page.add(fmt::format(R"(state="{}")", name_of(state)),
             std::ranges::count(jobs, state, &JobStatus::state));
  }
  page.begin("winners", "gauge", "Winners in the store.");
  page.add("", service.store().totals().winners);

  page.begin("timing_put_off", "gauge", "1 while a job waits for its device to be quiet.");
  for (const LaneStatus& lane : lanes) page.add(labels(lane), lane.put_off ? 1 : 0);
  page.begin("attempts_total", "counter", "Attempts at jobs that have ended.");
  for (const LaneStatus& lane : lanes) {
    for (std::size_t k = 0; k < kResults.size(); ++k) {
      page.add(labels(lane, "result", kResults[k]), lane.results[k]);
    }
  }
  page.begin("attempt_seconds_total", "counter", "The wall time of those attempts.");
  for (const LaneStatus& lane : lanes) page.add(labels(lane), lane.seconds);
  page.begin("candidates_total", "counter", "The configs that those attempts tried.");
  for (const LaneStatus& lane : lanes) {
    page.add(labels(lane, "outcome", "timed"), lane.candidates_timed);
    page.add(labels(lane, "outcome", "skipped"), lane.candidates_skipped);
    page.add(labels(lane, "outcome", "failed"), lane.candidates_failed);
  }
  return page.text();
}

}  // namespace ks
