#include <algorithm>

#include "sim/isa/flow_graph.h"

namespace ks::sim {
namespace {

constexpr uint32_t kNone = ~0U;

// The first and last steps at which a row matters to any lane.
struct Lifetime {
  uint32_t first = kNone;
  uint32_t last = 0;
  bool read_before_written = false;

  void include(uint32_t step) {
    first = std::min(first, step);
    last = std::max(last, step);
  }
};

template <typename Visit>
void for_each_read(Step& step, Visit visit) {
  visit(step.guard);
  visit(step.members);
  for (unsigned i = 0; i < step.sources; ++i) visit(step.rows[step.results + i]);
}

std::vector<Lifetime> find_lifetimes(const FlowGraph& graph, const std::vector<bool>& is_temporary,
                                     const std::vector<Row>& fixed, Kernel& kernel) {
  std::vector<Lifetime> lifetimes(kernel.row_count);
  // For each row, the nodes that certainly write it, and those that read it before they do.
  std::vector<std::vector<uint32_t>> writers(kernel.row_count);
  std::vector<std::vector<uint32_t>> readers(kernel.row_count);
  for (uint32_t node = 0; node < graph.nodes.size(); ++node) {
    for (uint32_t i = graph.nodes[node].begin; i < graph.nodes[node].end; ++i) {
      Step& step = kernel.steps[i];
      for_each_read(step, [&](Row row) {
        if (fixed[row] != kNone) return;
        lifetimes[row].include(i);
        const bool written = !writers[row].empty() && writers[row].back() == node;
        if (!written && !is_temporary[row]) readers[row].push_back(node);
      });
      for (unsigned r = 0; r < step.results; ++r) {
        const Row row = step.rows[r];
        lifetimes[row].include(i);
        if (!step.is_guarded() && !is_temporary[row]) writers[row].push_back(node);
      }
    }
  }

  std::vector<Row> writes(graph.nodes.size(), kNone);
  std::vector<Row> live_in(graph.nodes.size(), kNone);
  for (Row row = 0; row < kernel.row_count; ++row) {
    for (const uint32_t node : writers[row]) writes[node] = row;
    for (std::vector<uint32_t>& pending = readers[row]; !pending.empty();) {
      const uint32_t node = pending.back();
      pending.pop_back();
      if (live_in[node] == row) continue;
      live_in[node] = row;
      lifetimes[row].include(graph.nodes[node].begin);
      lifetimes[row].read_before_written |= node == 0;
      for (const uint32_t before : graph.nodes[node].predecessors) {
        lifetimes[row].include(graph.nodes[before].end - 1);
        if (writes[before] != row) pending.push_back(before);
      }
    }
  }
  return lifetimes;
}

}  // namespace

uint32_t allocate_rows(const FlowGraph& graph, const std::vector<bool>& is_temporary,
                       Kernel& kernel) {
  std::vector<Row> assigned(kernel.row_count, kNone);
  Row count = 0;
  for (; count < kFirstFreeRow; ++count) assigned[count] = count;
  for (Preset& preset : kernel.presets) preset.row = assigned[preset.row] = count++;
  const Row fixed_count = count;

  const std::vector<Lifetime> lifetimes = find_lifetimes(graph, is_temporary, assigned, kernel);
  std::vector<std::vector<Row>> starting(kernel.steps.size());
  std::vector<std::vector<Row>> ending(kernel.steps.size());
  for (Row row = 0; row < kernel.row_count; ++row) {
    if (assigned[row] != kNone || lifetimes[row].first == kNone) continue;
    starting[lifetimes[row].first].push_back(row);
    ending[lifetimes[row].last].push_back(row);
  }

  std::vector<Row> free;
  for (size_t i = 0; i < kernel.steps.size(); ++i) {
    for (const Row row : starting[i]) {
      if (free.empty()) free.push_back(count++);
      assigned[row] = free.back();
      free.pop_back();
      if (lifetimes[row].read_before_written) kernel.read_before_written.push_back(assigned[row]);
    }
    for (const Row row : ending[i]) free.push_back(assigned[row]);
    Step& step = kernel.steps[i];
    for_each_read(step, [&](Row& row) { row = assigned[row]; });
    for (unsigned r = 0; r < step.results; ++r) step.rows[r] = assigned[step.rows[r]];
  }
  kernel.row_count = count;
  return count - fixed_count;
}

}  // namespace ks::sim
