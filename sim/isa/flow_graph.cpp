#include "sim/isa/flow_graph.h"

#include <algorithm>

namespace ks::sim {
namespace {

bool may_leave(const Step& step) { return step.flow == Flow::Branch || step.flow == Flow::Exit; }

std::vector<uint32_t> reverse_postorder(const FlowGraph& graph) {
  std::vector<uint32_t> order;
  std::vector<bool> seen(graph.nodes.size());
  std::vector<std::pair<uint32_t, size_t>> stack{{0, 0}};
  seen[0] = true;
  while (!stack.empty()) {
    auto& [node, next] = stack.back();
    if (next == graph.nodes[node].successors.size()) {
      order.push_back(node);
      stack.pop_back();
    } else if (const uint32_t successor = graph.nodes[node].successors[next++]; !seen[successor]) {
      seen[successor] = true;
      stack.emplace_back(successor, 0);
    }
  }
  std::reverse(order.begin(), order.end());
  return order;
}

class Ranker {
 public:
  Ranker(const FlowGraph& graph, std::vector<Step>& steps)
      : graph_(graph),
        steps_(steps),
        order_(reverse_postorder(graph)),
        position_(graph.nodes.size()),
        last_header_(graph.nodes.size(), ~0U),
        ranked_(graph.nodes.size()) {
    for (uint32_t i = 0; i < order_.size(); ++i) position_[order_[i]] = i;
  }

  void rank_all() {
    for (const uint32_t node : order_) rank_with_loop(node);
  }

 private:
  // The later nodes that lead back to `header`, in reverse postorder.
  std::vector<uint32_t> loop_body(uint32_t header) {
    std::vector<uint32_t> body{header};
    for (size_t i = 0; i < body.size(); ++i) {
      for (const uint32_t before : graph_.nodes[body[i]].predecessors) {
        if (position_[before] <= position_[header] || last_header_[before] == header) continue;
        last_header_[before] = header;
        body.push_back(before);
      }
    }
    std::sort(body.begin(), body.end(),
              [&](uint32_t a, uint32_t b) { return position_[a] < position_[b]; });
    return body;
  }

  void rank_with_loop(uint32_t node) {
    if (ranked_[node]) return;
    ranked_[node] = true;
    for (uint32_t i = graph_.nodes[node].begin; i < graph_.nodes[node].end; ++i) {
      steps_[i].rank = next_rank_++;
    }
    for (const uint32_t member : loop_body(node)) rank_with_loop(member);
  }

  const FlowGraph& graph_;
  std::vector<Step>& steps_;
  std::vector<uint32_t> order_;
  std::vector<uint32_t> position_;
  std::vector<uint32_t> last_header_;  // of the latest loop in which each node was found
  std::vector<bool> ranked_;
  uint32_t next_rank_ = 0;
};

}  // namespace

FlowGraph::FlowGraph(const std::vector<Step>& steps) {
  std::vector<uint32_t> node_of(steps.size());
  for (uint32_t i = 0; i < steps.size(); ++i) {
    if (i == 0 || steps[i].is_branch_target || may_leave(steps[i - 1])) nodes.push_back({i, i});
    ++nodes.back().end;
    node_of[i] = static_cast<uint32_t>(nodes.size() - 1);
  }
  for (uint32_t node = 0; node < nodes.size(); ++node) {
    const Step& last = steps[nodes[node].end - 1];
    std::vector<uint32_t>& successors = nodes[node].successors;
    if (last.flow == Flow::Branch) successors.push_back(node_of[last.target]);
    if (!may_leave(last) || last.is_guarded()) successors.push_back(node + 1);
    for (const uint32_t successor : successors) nodes[successor].predecessors.push_back(node);
  }
}

void rank_steps(const FlowGraph& graph, std::vector<Step>& steps) {
  Ranker(graph, steps).rank_all();
}

}  // namespace ks::sim
