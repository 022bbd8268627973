#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/report.h"
#include "cli/verbs/tune/pending.h"
#include "runtime/program/program.h"
#include "runtime/program/staging.h"
#include "tuner/daemon/sockets.h"

namespace ks::cli {
namespace {

struct Health {
  std::string name;
  std::string model;
  std::string compiler;
  std::string problem;  // Empty if the device works.
};

// Compiles with no store, so that the compiler is really tried.
void run_trial_kernel(const std::shared_ptr<Device>& device) {
  const Program program(R"({"version": 1,
                            "inputs": [{"name": "x", "dtype": "int32", "shape": [1]}],
                            "ops": [{"out": "y", "op": "mul", "in": ["x", 7]}],
                            "outputs": ["y"]})",
                        device);
  std::vector<HostTensor> inputs = {HostTensor::zeros(DType::Int32, {1})};
  inputs[0].set(0, Scalar::from_integer(DType::Int32, 6));
  if (run_staged(program, inputs, {})[0].get(0).integer() != 42) {
    throw std::runtime_error("a trial kernel gave a wrong result");
  }
}

Health examine(const std::string& name) {
  Health health{.name = name};
  try {
    const std::shared_ptr<Device> device = open_device(name);
    health.name = device->info().name;
    health.model = device->info().model;
    health.compiler = device->compiler().description();
    run_trial_kernel(device);
  } catch (const std::runtime_error& error) {
    health.problem = error.what();
  }
  return health;
}

// The default device comes first.
std::vector<Health> examine_all() {
  std::vector<Health> devices;
  std::optional<Health> no_gpu;
  try {
    for (int k = 0; k < count_gpus(); ++k) devices.push_back(examine(fmt::format("cuda:{}", k)));
  } catch (const std::runtime_error& error) {
    no_gpu = Health{.name = "cuda", .problem = error.what()};
  }
  devices.push_back(examine("cpu"));
  if (no_gpu) devices.push_back(*no_gpu);
  devices.push_back(examine("sim"));
  return devices;
}

Json to_json(const Health& health) {
  return {{"name", health.name},
          {"ok", health.problem.empty()},
          {"model", health.model},
          {"compiler", health.compiler},
          {"problem", health.problem}};
}

void add_rows(Table& table, const std::string& name, std::vector<std::string> details,
              const std::string& problem) {
  details.push_back(problem);
  std::erase(details, "");
  for (std::size_t k = 0; k < details.size(); ++k) {
    table.add({k > 0 ? "" : name,
               k > 0             ? ""
               : problem.empty() ? "ok"
                                 : "unusable",
               details[k]},
              k > 0 && details[k] != problem ? Style::Faint : Style::Plain);
  }
}

}  // namespace

bool doctor(const CommonOptions& common) {
  const std::vector<Health> devices =
      common.device.empty() ? examine_all() : std::vector{examine(common.device)};
  const Health& chosen = devices.front();
  const std::shared_ptr<Store> store = Store::open(common.db);
  const StoreTotals totals = store->totals();
  store->find_binary("");  // Only this shows whether its binaries are trusted.
  const std::string store_problem = store->problem();
  const std::vector<JobStatus> jobs = JobQueue(*store).list();
  const std::string socket = default_socket_path(store->path());
  const bool has_daemon = is_listening(socket);

  if (common.json) {
    Json rows = Json::array();
    for (const Health& device : devices) rows.push_back(to_json(device));
    print_json({{"version", KERNSMITH_VERSION},
                {"device", chosen.name},
                {"devices", rows},
                {"simulator", simulator_path().empty() ? Json() : Json(simulator_path())},
                {"db", store->path()},
                {"db_problem", store_problem},
                {"totals", totals_json(totals)},
                {"jobs", queue_json(jobs)},
                {"daemon", has_daemon ? Json("unix:" + socket) : Json()}});
  } else {
    print_line("Kernsmith " KERNSMITH_VERSION, Style::Bold);
    Table table("<<<");
    for (const Health& device : devices) {
      add_rows(
          table, device.name,
          {device.model, device.compiler, device.name.starts_with("sim") ? simulator_path() : ""},
          device.problem);
    }
    add_rows(table, "store", {store->path(), store_problem.empty() ? describe_totals(totals) : ""},
             store_problem);
    if (has_daemon) add_rows(table, "kernsmithd", {"unix:" + socket}, "");
    table.print();
    print_queue(jobs, has_daemon);
    chosen.problem.empty() ? print_line("Kernels will run on " + chosen.name + ".", Style::Good)
                           : print_line("Kernels cannot run on " + chosen.name + ".", Style::Bad);
  }
  return chosen.problem.empty() && store_problem.empty();
}

}  // namespace ks::cli
