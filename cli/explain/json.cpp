#include <nlohmann/json.hpp>

#include "cli/explain/explanation.h"

namespace ks::cli {
namespace {

Json to_json(const std::vector<TensorFacts>& tensors) {
  Json json = Json::array();
  for (const TensorFacts& tensor : tensors) {
    json.push_back(
        {{"name", tensor.name}, {"dtype", name_of(tensor.dtype)}, {"shape", tensor.shape}});
  }
  return json;
}

Json to_json(const std::vector<Origin>& ops) {
  Json json = Json::array();
  for (const Origin& op : ops) json.push_back({{"path", op.path}, {"op", op.op}, {"out", op.out}});
  return json;
}

Json to_json(const KernelCounters& counters) {
  Json buffers = Json::array();
  for (const TrafficFacts& traffic : counters.traffic) {
    buffers.push_back({{"name", traffic.name},
                       {"access", traffic.is_write ? "write" : "read"},
                       {"broadcast", traffic.is_broadcast},
                       {"requests", traffic.counts.requests},
                       {"sectors", traffic.counts.sectors},
                       {"least_sectors", traffic.least_sectors}});
  }
  return {{"buffers", buffers},
          {"instructions", counters.instructions},
          {"bank_conflicts", counters.bank_conflicts}};
}

Json to_json(const KernelFacts& kernel) {
  Json json = {{"skeleton", kernel.kind},
               {"schedule", kernel.report.rendered.schedule},
               {"shape", kernel.shape},
               {"remarks", kernel.remarks},
               {"ops", to_json(kernel.ops)},
               {"boundary", kernel.boundary},
               {"reads", to_json(kernel.reads)},
               {"writes", to_json(kernel.writes)},
               {"bytes_moved", kernel.bytes_moved},
               {"config", kernel.report.config},
               {"config_source", names_of(kernel.report.source).key},
               {"vector_type", kernel.report.rendered.vector_type},
               {"jobs", kernel.jobs.size()},
               {"launches", Json::array()}};
  for (const Grid& grid : kernel.launches) {
    json["launches"].push_back({{"tasks", grid.tasks.count()}, {"threads", grid.threads.count()}});
  }
  if (const auto& resources = kernel.resources) {
    json["registers"] = resources->registers;
    json["spill_bytes"] = resources->spill_bytes;
    json["shared_bytes"] = resources->shared_bytes;
    json["occupancy"] = kernel.occupancy;
  }
  if (kernel.role == Step::Role::Fallback) json["fallback"] = true;
  if (kernel.counters) json["counters"] = to_json(*kernel.counters);
  return json;
}

}  // namespace

Json to_json(const Explanation& explanation) {
  Json kernels = Json::array();
  for (const KernelFacts& kernel : explanation.kernels) kernels.push_back(to_json(kernel));
  Json repacking = Json::array();
  for (const auto& [reads, bytes] : explanation.repacking)
    repacking.push_back({{"reads", to_json(reads)}, {"packed_bytes", bytes}});
  Json json = {{"bytes_moved", explanation.bytes_moved},
               {"workspace_bytes", explanation.workspace_bytes},
               {"jobs", explanation.jobs},
               {"kernels", kernels},
               {"repacking", repacking},
               {"free_ops", to_json(explanation.free_ops)}};
  if (!explanation.fault.empty()) json["fault"] = explanation.fault;
  if (!explanation.not_counted.empty()) json["not_counted"] = explanation.not_counted;
  return json;
}

}  // namespace ks::cli
