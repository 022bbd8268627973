#include "runtime/device/cuda_graphs.h"

#include <algorithm>
#include <list>
#include <optional>
#include <vector>

#include "runtime/device/cuda_module.h"

namespace ks {
namespace {

// A graph's launch costs the host about as much as two kernels', and a node's update half of one.
constexpr std::size_t kFewestLaunchesInAGraph = 8;
constexpr std::size_t kMostGraphs = 8;

using Commands = std::span<const Command* const>;

// The commands as a straight line of kernel nodes, which is what the driver launches fastest.
class KernelGraph {
 public:
  KernelGraph(const CudaContext& context, Commands commands) : context_(context) {
    const CudaDriver& driver = context.driver();
    cu::Handle handle = nullptr;
    context.call(driver.create_graph, &handle, 0);
    graph_ = owning(handle, driver.destroy_graph);
    for (const Command* command : commands) add_node(*command);
    context.call(driver.instantiate_graph, &handle, graph_.get(), 0);
    executable_ = owning(handle, driver.destroy_executable_graph);
  }

  // An update leaves the launches that are already queued as they were.
  void replay(Commands commands, Stream stream) {
    const CudaDriver& driver = context_.driver();
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      GraphNode& node = nodes_[i];
      const Command& command = *commands[i];
      if (node.grid == command.grid && node.arguments == command.arguments) continue;
      const cu::KernelNode parameters = parameters_of(command);
      context_.call(driver.update_kernel_node, executable_.get(), node.handle, &parameters);
      node.grid = command.grid;
      node.arguments = command.arguments;
    }
    context_.call(driver.launch_graph, executable_.get(), stream);
  }

 private:
  // As the executable graph has it now.
  struct GraphNode {
    cu::Handle handle;
    Grid grid;
    std::vector<std::uint64_t> arguments;
  };

  static const CudaModule& module_of(const Command& command) {
    return *static_cast<const CudaModule*>(command.module);
  }

  static cu::KernelNode parameters_of(const Command& command) {
    return module_of(command).node_for(command.grid, command.arguments);
  }

  // Neither kind of graph waits for the device when it is destroyed, or disturbs a queued launch.
  std::shared_ptr<void> owning(cu::Handle handle, const cu::Function<cu::Handle>& destroy) const {
    return {handle,
            [context = context_, &destroy](cu::Handle it) { context.try_call(destroy, it); }};
  }

  void add_node(const Command& command) {
    const CudaDriver& driver = context_.driver();
    const cu::KernelNode parameters = parameters_of(command);
    const cu::Handle* const previous = nodes_.empty() ? nullptr : &nodes_.back().handle;
    cu::Handle node = nullptr;
    const bool overlaps = previous && module_of(command).overlaps();
    context_.call(driver.add_kernel_node, &node, graph_.get(), overlaps ? nullptr : previous,
                  previous && !overlaps ? 1 : 0, &parameters);
    if (const cu::ProgrammaticEdge edge; overlaps)
      context_.call(driver.add_edges, graph_.get(), previous, &node, &edge, 1);
    if (command.grid.cluster.count() > 1) {
      const cu::AttributeValue cluster{dim3_of(command.grid.cluster)};
      context_.call(driver.set_node_attribute, node, cu::kClusterDimension, &cluster);
    }
    nodes_.push_back({node, command.grid, command.arguments});
  }

  CudaContext context_;
  std::shared_ptr<void> graph_;  // Kept because its nodes name those of the executable one.
  std::shared_ptr<void> executable_;
  std::vector<GraphNode> nodes_;
};

class GraphExecutor final : public Executor {
 public:
  GraphExecutor(const CudaContext& context, Device& device) : context_(context), device_(device) {}

  void run(std::span<const Command> commands, const std::int32_t* /*fault_word*/,
           Stream stream) override {
    launches_.clear();
    for (const Command& command : commands) {
      if (!command.grid.is_empty()) launches_.push_back(&command);
    }
    if (launches_.size() >= kFewestLaunchesInAGraph && !device_.is_capturing(stream)) {
      if (KernelGraph* const graph = graph_for(stream)) return graph->replay(launches_, stream);
    }
    for (const Command* command : launches_)
      command->module->launch(command->grid, command->arguments, stream);
  }

 private:
  // What no update changes. That includes the stream, since a graph's launches wait for each other.
  struct Outline {
    Stream stream = nullptr;
    std::vector<std::pair<const Module*, Xyz<int>>> modules_and_clusters;
    friend bool operator==(const Outline&, const Outline&) = default;
  };

  struct Seen {
    Outline outline;
    std::optional<KernelGraph> graph;
  };

  // Null the first time, since building a graph costs more than launching its kernels.
  KernelGraph* graph_for(Stream stream) {
    outline_.stream = stream;
    outline_.modules_and_clusters.clear();
    for (const Command* command : launches_)
      outline_.modules_and_clusters.emplace_back(command->module, command->grid.cluster);

    const auto seen = std::ranges::find(seen_, outline_, &Seen::outline);
    if (seen == seen_.end()) {
      if (seen_.size() == kMostGraphs) seen_.pop_back();
      seen_.push_front({outline_});
      return nullptr;
    }
    seen_.splice(seen_.begin(), seen_, seen);
    if (!seen->graph) seen->graph.emplace(context_, launches_);
    return &*seen->graph;
  }

  CudaContext context_;
  Device& device_;
  std::list<Seen> seen_;  // The latest first.
  // Of the call in progress.
  std::vector<const Command*> launches_;
  Outline outline_;
};

}  // namespace

std::unique_ptr<Executor> make_graph_executor(const CudaContext& context, Device& device) {
  return std::make_unique<GraphExecutor>(context, device);
}

}  // namespace ks
