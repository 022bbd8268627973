#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/graph.h"
#include "codegen/reference/estimate.h"
#include "runtime/program/program.h"
#include "runtime/program/staging.h"

namespace ks::bench {

// A graph's tensors on a device at its opt sizes, with seeded inputs. Both must outlive it.
class Workload {
 public:
  Workload(const Graph& graph, Device& device);
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;

  Call call() const { return {input_views_, output_views_}; }
  // The bytes of all inputs and outputs: the least that any implementation must move.
  std::int64_t traffic() const;
  void spoil_outputs() const;
  // Throws std::runtime_error unless the outputs are what the reference allows.
  void check() const;
  // The same, but of a large output for only a few slabs, since the reference takes a second or two
  // for a million elements.
  void spot_check() const;

 private:
  void compare(std::size_t output, const HostTensor& values,
               const reference::Estimate& expected) const;

  const Graph& graph_;
  Device& device_;
  DimValues dims_;
  std::vector<DeviceTensor> inputs_;
  std::vector<DeviceTensor> outputs_;
  std::vector<TensorView> input_views_;
  std::vector<TensorView> output_views_;
};

}  // namespace ks::bench
