// Tunes and times the suite, and holds each kernel against its goals on a GPU (README.md).

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <regex>
#include <stdexcept>

#include "bench/gpu/cublas.h"
#include "bench/harness/suite.h"
#include "tuner/measure/stopwatch.h"

namespace ks::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kUsage = R"(Prints one JSON object.
  --device=NAME, --db=PATH
  --budget=SECONDS   the most for tuning one kernel
  --seconds=N        the time for everything, which shortens or skips tuning
  --rows=N           of 4,096 values, in each kernel. Products shrink with it
  --filter=REGEX     which kernels
  --peers=FILE       what time_torch.py printed
  --cublas=PATH      that library, or its folder
  --list             print each kernel's descriptor instead
)";

struct Options {
  Settings settings;
  int seconds = 3600;
  int rows = kFullRows;
  std::string filter;
  Json peers = {{"problem", "it was not run"}};
  std::string cublas;
  bool list = false;
};

int positive(const std::string& flag, const std::string& value) {
  if (!std::regex_match(value, std::regex("[1-9][0-9]{0,4}")))
    throw std::invalid_argument(flag + " takes a whole number from 1 to 99999");
  return std::stoi(value);
}

Json read_peers(const std::string& path) {
  Json peers = Json::parse(std::ifstream(path), nullptr, false);
  if (!peers.is_object()) throw std::invalid_argument(path + " holds no JSON object");
  return peers;
}

void read_option(const std::string& flag, Options& options) {
  const std::string name = flag.substr(0, flag.find('='));
  const std::string value = flag.substr(std::min(name.size() + 1, flag.size()));
  if (name == "--seconds") {
    options.seconds = positive(name, value);
  } else if (name == "--rows") {
    options.rows = positive(name, value);
  } else if (name == "--filter") {
    options.filter = value;
  } else if (name == "--peers") {
    options.peers = read_peers(value);
  } else if (name == "--cublas") {
    options.cublas = value;
  } else if (flag == "--list") {
    options.list = true;
  } else {
    read_flag(flag, options.settings);
  }
}

std::vector<Subject> chosen_subjects(const Options& options) {
  std::vector<Subject> subjects = suite(options.rows);
  std::ranges::move(product_suite(options.rows), std::back_inserter(subjects));
  const std::regex filter(options.filter);
  std::erase_if(subjects, [&](const Subject& s) { return !std::regex_search(s.name, filter); });
  if (subjects.empty()) throw std::invalid_argument("--filter matches no kernel");
  return subjects;
}

// The subject's goals on this device, each as yet unknown.
Json goals_of(const Subject& subject, const Target& target) {
  Json goals = Json::object();
  if (subject.share_of_copy) goals = {{"bandwidth", nullptr}, {"inductor", nullptr}};
  // Later GPUs have instructions for cuBLAS that our gemm does not use.
  if (subject.share_of_cublas && target.sm >= 80 && target.sm <= 90) goals["cublas"] = nullptr;
  if (subject.share_of_pytorch) goals["pytorch"] = nullptr;
  return goals;
}

// `peers` has "pytorch_seconds", "inductor_seconds" and "peer_problem", where they are known.
Json judge(const Subject& subject, const Standing& standing, const Json& peers, Json goals) {
  const double share = standing.copy_seconds / standing.seconds;
  Json json = {{"bytes", standing.traffic},
               {"config", standing.config},
               {"candidates", standing.candidates},
               {"seconds", standing.seconds},
               {"copy_seconds", standing.copy_seconds},
               {"share_of_copy", share}};
  json.update(peers);
  if (standing.rival_seconds) json["cublas_seconds"] = *standing.rival_seconds;
  if (!standing.rival_problem.empty()) json["cublas_problem"] = standing.rival_problem;

  if (subject.share_of_copy) goals["bandwidth"] = share >= *subject.share_of_copy;
  if (goals.contains("inductor") && peers.contains("inductor_seconds"))
    goals["inductor"] = standing.seconds <= peers["inductor_seconds"].get<double>();
  if (goals.contains("cublas") && subject.share_of_cublas && standing.rival_seconds)
    goals["cublas"] = *standing.rival_seconds / standing.seconds >= *subject.share_of_cublas;
  if (subject.share_of_pytorch && peers.contains("pytorch_seconds"))
    goals["pytorch"] =
        peers["pytorch_seconds"].get<double>() / standing.seconds >= *subject.share_of_pytorch;
  json["goals"] = std::move(goals);
  return json;
}

Json count_verdicts(const Json& kernels) {
  std::map<std::string, int> counts = {{"met", 0}, {"missed", 0}, {"unknown", 0}};
  for (const Json& kernel : kernels) {
    for (const Json& goal : kernel["goals"])
      ++counts[goal.is_null() ? "unknown" : goal.get<bool>() ? "met" : "missed"];
  }
  return counts;
}

Json run_suite(const Options& options) {
  const Stopwatch stopwatch;
  const std::vector<Subject> subjects = chosen_subjects(options);
  const DeviceInfo device = open_device(options.settings.device)->info();
  Json report = {{"model", device.model}, {"estimated", device.estimated}, {"rows", options.rows}};
  report["pytorch"] = options.peers.value("version", Json());
  if (options.peers.contains("problem")) report["pytorch_problem"] = options.peers["problem"];

  std::optional<Cublas> cublas;
  try {
    if (device.estimated && options.cublas.empty())
      throw std::runtime_error("cuBLAS cannot use the simulator");
    cublas.emplace(device,
                   options.cublas.empty() ? options.peers.value("cublas", "") : options.cublas);
  } catch (const std::runtime_error& error) {
    report["cublas_problem"] = error.what();
  }

  const Json peers = options.peers.value("kernels", Json::object());
  Json kernels = Json::array();
  for (const Subject& subject : subjects) {
    Json kernel = {{"name", subject.name}, {"goals", goals_of(subject, device.target)}};
    // The other half of a kernel's share goes to the reference, and to the final timing.
    const double share = (options.seconds - stopwatch.seconds()) /
                         static_cast<double>(subjects.size() - kernels.size());
    Settings settings = options.settings;
    settings.budget_seconds = share < 2 ? 0 : std::min(settings.budget_seconds, share / 2);
    try {
      if (share <= 0) throw std::runtime_error("the time ran out");
      const Rival rival = cublas ? cublas->rival_for(subject.name) : nullptr;
      kernel.update(judge(subject, hold_contest(settings, subject.descriptor, rival),
                          peers.value(subject.name, Json::object()), kernel["goals"]));
    } catch (const std::runtime_error& error) {
      kernel["error"] = error.what();
    }
    fmt::print(stderr, "{}\n", kernel.dump());
    kernels.push_back(std::move(kernel));
  }
  report["goals"] = count_verdicts(kernels);
  report["kernels"] = std::move(kernels);
  return report;
}

int run_goals(const std::vector<std::string>& flags) {
  if (std::ranges::count(flags, "--help") > 0) {
    fmt::print("{}", kUsage);
    return 0;
  }
  const TemporaryStore temporary;
  Options options{.settings = {.store = temporary.path()}};
  for (const std::string& flag : flags) read_option(flag, options);
  if (options.list) {
    Json descriptors;
    for (const Subject& subject : chosen_subjects(options))
      descriptors[subject.name] = Json::parse(subject.descriptor);
    fmt::print("{}\n", descriptors.dump(1));
    return 0;
  }
  const Json report = run_suite(options);
  fmt::print("{}\n", report.dump(1));
  const auto failed = [](const Json& kernel) { return kernel.contains("error"); };
  return std::ranges::any_of(report["kernels"], failed) ? 1 : 0;
}

}  // namespace
}  // namespace ks::bench

int main(int argc, char** argv) {
  try {
    return ks::bench::run_goals({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", argv[0], error.what());
    return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1;
  }
}
