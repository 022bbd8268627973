#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "runtime/device/device.h"

namespace ks {

// A model reads all its other layers before it comes back to one, so a product meets its weights in
// memory, and only what the kernel before it wrote in the cache. This gives a step that: its runs
// take turns on so many copies of the weights that the cache cannot hold them.
class ColdWeights {
 public:
  // `buffers` has the memory of each of the step's bindings, on the CPU. Weights are those that a
  // product or an attention only reads, and that no other kernel has made.
  ColdWeights(Device& device, const Pipeline& pipeline, const Step& step,
              std::span<const std::span<std::byte>> buffers);

  // The addresses for the next run.
  std::span<void* const> next();

 private:
  struct Weight {
    std::size_t binding;
    std::size_t offset;  // In a copy.
  };

  std::vector<void*> addresses_;
  std::vector<Weight> weights_;
  std::size_t copy_bytes_ = 0;
  std::size_t copies_ = 1;
  std::size_t turn_ = 0;
  Memory memory_;
};

}  // namespace ks
