// Entry points that build, update and launch graphs. stream_api.cpp captures them.
#include <algorithm>
#include <numeric>

#include "sim/driver/graph.h"
#include "sim/driver/kernel_launch.h"

namespace ks::sim {
namespace {

struct KernelNode : Object {
  static constexpr const char* kName = "graph node";
  static constexpr Status kBadHandle = Status::InvalidValue;

  std::shared_ptr<Graph> graph;
  size_t index = 0;
};

struct ExecutableGraph : Object {
  static constexpr const char* kName = "executable graph";

  std::shared_ptr<const Graph> origin;
  // Shared with the launches that are queued, so an update must not change it in place.
  std::shared_ptr<std::vector<Graph::Node>> nodes;
  std::vector<size_t> order;
  Marker last_launch;
};

// Shallowest first, and otherwise latest first, so that a missing dependency shows.
std::vector<size_t> running_order(const std::vector<Graph::Node>& nodes) {
  std::vector<size_t> depths;
  for (const Graph::Node& node : nodes) {
    size_t depth = 0;
    for (const size_t earlier : node.after) depth = std::max(depth, depths[earlier] + 1);
    depths.push_back(depth);
  }
  std::vector<size_t> order(nodes.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t node) { return depths[node]; });
  return order;
}

// CUgraphEdgeData.
struct EdgeData {
  uint8_t from_port, to_port, type;
  std::array<uint8_t, 5> reserved;
};

void add_edge(const KernelNode& from, const std::shared_ptr<Graph>& graph, Graph::Node& to) {
  require(from.graph == graph && std::ranges::count(to.after, from.index) == 0,
          Status::InvalidValue, {"a dependency is repeated, or is in another graph"});
  to.after.push_back(from.index);
}

double run_nodes(const std::vector<Graph::Node>& nodes, const std::vector<size_t>& order) {
  std::vector<std::vector<InUse>> in_use(nodes.size());
  double seconds = 0;
  for (const size_t node : order) {
    for (const size_t earlier : nodes[node].overlapped)
      in_use[node].insert(in_use[node].end(), in_use[earlier].begin(), in_use[earlier].end());
    seconds += nodes[node].work(in_use[node]);
  }
  return seconds;
}

void require_current(const Driver& driver, const Object& graph) {
  require(graph.owner == &driver.current(), Status::InvalidValue,
          {"the graph belongs to another context"});
}

}  // namespace

KS_DRIVER_API cuGraphCreate(Handle* handle, unsigned flags) {
  return api([&](Driver& driver) {
    require(flags == 0, Status::InvalidValue, {"the flags of cuGraphCreate must be 0"});
    auto graph = std::make_shared<Graph>();
    graph->owner = &driver.current();
    out(handle) = driver.add(std::move(graph));
  });
}

KS_DRIVER_API cuGraphAddKernelNode_v2(Handle* handle, Handle graph_handle,
                                      const Handle* dependencies, size_t count,
                                      const KernelCall* call) {
  return api([&](Driver& driver) {
    Handle& result = out(handle);
    const std::shared_ptr<Graph> graph = driver.get<Graph>(graph_handle);
    require_current(driver, *graph);
    Graph::Node node{.work = prepare_kernel(driver, out(call)), .grid = call->grid};
    for (size_t i = 0; i < count; ++i)
      add_edge(*driver.get<KernelNode>((&out(dependencies))[i]), graph, node);
    auto name = std::make_shared<KernelNode>();
    name->owner = graph->owner;
    name->graph = graph;
    name->index = graph->nodes.size();
    graph->nodes.push_back(std::move(node));
    result = graph->node_handles.emplace_back(driver.add(std::move(name)));
  });
}

KS_DRIVER_API cuGraphAddDependencies_v2(Handle graph_handle, const Handle* from, const Handle* to,
                                        const EdgeData* data, size_t count) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Graph> graph = driver.get<Graph>(graph_handle);
    for (size_t i = 0; i < count; ++i) {
      const auto earlier = driver.get<KernelNode>((&out(from))[i]);
      const auto later = driver.get<KernelNode>((&out(to))[i]);
      const EdgeData edge = data != nullptr ? data[i] : EdgeData{};
      require(later->graph == graph && edge.to_port == 0 && edge.reserved == EdgeData{}.reserved,
              Status::InvalidValue, {"an edge leaves the graph, or sets what must be zero"});
      require(earlier->index < later->index && edge.type <= 1 && edge.from_port == edge.type,
              Status::NotSupported,
              {"the simulator has only default and programmatic edges, from earlier nodes"});
      Graph::Node& node = graph->nodes[later->index];
      add_edge(*earlier, graph, node);
      if (edge.type != 0) node.overlapped.push_back(earlier->index);
    }
  });
}

KS_DRIVER_API cuGraphKernelNodeSetAttribute(Handle handle, int attribute, const void* value) {
  return api([&](Driver& driver) {
    const auto name = driver.get<KernelNode>(handle);
    Graph::Node& node = name->graph->nodes[name->index];
    const Dim3 cluster = cluster_from(attribute, value);
    check_cluster(name->owner->card, node.grid, cluster);
    node.cluster = cluster;
  });
}

KS_DRIVER_API cuGraphInstantiateWithFlags(Handle* handle, Handle graph, uint64_t /*flags*/) {
  return api([&](Driver& driver) {
    auto executable = std::make_shared<ExecutableGraph>();
    executable->origin = driver.get<Graph>(graph);
    driver.forbid_during_capture("cuGraphInstantiate");
    executable->owner = executable->origin->owner;
    executable->nodes = std::make_shared<std::vector<Graph::Node>>(executable->origin->nodes);
    executable->order = running_order(*executable->nodes);
    out(handle) = driver.add(std::move(executable));
    ++driver.submissions.graphs_instantiated;
  });
}

KS_DRIVER_API cuGraphExecKernelNodeSetParams_v2(Handle handle, Handle node_handle,
                                                const KernelCall* call) {
  return api([&](Driver& driver) {
    ExecutableGraph& executable = *driver.get<ExecutableGraph>(handle);
    const auto name = driver.get<KernelNode>(node_handle);
    require_current(driver, executable);
    require(name->graph == executable.origin && name->index < executable.nodes->size(),
            Status::InvalidValue, {"the node was not in the graph that was instantiated"});
    if (executable.nodes.use_count() > 1)
      executable.nodes = std::make_shared<std::vector<Graph::Node>>(*executable.nodes);
    Graph::Node& node = (*executable.nodes)[name->index];
    check_cluster(executable.owner->card, out(call).grid, node.cluster);
    node.work = prepare_kernel(driver, *call);
    ++driver.submissions.nodes_updated;
  });
}

KS_DRIVER_API cuGraphLaunch(Handle handle, Handle stream_handle) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Stream> stream = driver.stream(stream_handle);
    if (Capture* capture = stream->capture())
      capture->invalidate(Status::CaptureUnsupported, "cuGraphLaunch");
    ExecutableGraph& executable = *driver.get<ExecutableGraph>(handle);
    // A graph runs one launch at a time, on whatever streams.
    if (const Marker& last = executable.last_launch; last.stream && last.stream != stream)
      stream->wait_for(last);
    stream->submit(
        [nodes = executable.nodes, order = executable.order] { return run_nodes(*nodes, order); });
    executable.last_launch = stream->end();
    ++driver.submissions.graphs_launched;
  });
}

KS_DRIVER_API cuGraphDestroy(Handle graph) {
  return api([&](Driver& driver) {
    for (const Handle node : driver.get<Graph>(graph)->node_handles) driver.remove(node);
    driver.remove(graph);
  });
}

KS_DRIVER_API cuGraphExecDestroy(Handle executable) {
  return api([&](Driver& driver) {
    driver.get<ExecutableGraph>(executable);
    driver.remove(executable);
  });
}

}  // namespace ks::sim
