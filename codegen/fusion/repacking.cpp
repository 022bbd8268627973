#include "codegen/fusion/repacking.h"

#include <algorithm>
#include <map>

#include "codegen/fusion/signature.h"
#include "codegen/schedules/products/packer.h"

namespace ks {
namespace {

// A kernel that has only the buffers which it touches, and which those were.
struct Trimmed {
  explicit Trimmed(Kernel whole) {
    std::vector<int> new_ids(whole.buffers.size(), -1);
    std::vector<KernelBuffer> buffers;
    for (const Access& access : whole.accesses()) {
      int& id = new_ids[access.buffer];
      if (id < 0) {
        id = static_cast<int>(buffers.size());
        sources.push_back(access.buffer);
        buffers.push_back(whole.buffers[access.buffer]);
        buffers.back().read = buffers.back().written = false;
      }
      (access.load == kNoValue ? buffers[id].written : buffers[id].read) = true;
    }
    whole.renumber_buffers(new_ids);
    whole.buffers = std::move(buffers);
    signature = signature_of(whole);
    kernel = std::make_shared<const Kernel>(std::move(whole));
  }

  Step in_place_of(const Step& step, const std::vector<Binding>& bindings) const {
    Step result{kernel, signature, {}, step.faults, step.origins, step.boundary};
    for (const int source : sources) result.bindings.push_back(bindings[source]);
    return result;
  }

  std::shared_ptr<const Kernel> kernel;
  std::string signature;
  std::vector<int> sources;
};

// What becomes of a product's kernel. The packed buffers are numbered after its own.
struct Recipe {
  Recipe(Kernel kernel, const std::vector<bool>& is_constant, const DimValues& sizes) {
    for (std::size_t which = 0; which < kernel.product.value().rights.size(); ++which) {
      if (auto filler = pack_factor(kernel, which, is_constant, sizes))
        fillers.emplace_back(*std::move(filler));
    }
    buffer_count = kernel.buffers.size();
    if (!fillers.empty()) product.emplace(std::move(kernel));
  }

  std::optional<Trimmed> product;
  std::vector<Trimmed> fillers;
  std::size_t buffer_count = 0;
};

class Repacker {
 public:
  Repacker(const Graph& graph, Pipeline& pipeline) : graph_(graph), pipeline_(pipeline) {}

  void rewrite(Step& step) {
    std::vector<bool> is_constant;
    for (const Binding& binding : step.bindings) {
      const Buffer& buffer = pipeline_.buffers[binding.buffer];
      is_constant.push_back(buffer.role == Buffer::Role::Input
                                ? graph_.inputs[buffer.index].constant
                                : buffer.role == Buffer::Role::Constant);
    }
    const Recipe& recipe =
        recipes_.try_emplace({step.kernel, is_constant}, *step.kernel, is_constant, sizes_)
            .first->second;
    if (!recipe.product) return;
    std::vector<Binding> bindings = step.bindings;
    bindings.resize(recipe.buffer_count);
    for (const Trimmed& filler : recipe.fillers) fill(filler, step, bindings);
    step = recipe.product->in_place_of(step, bindings);
  }

 private:
  // Products that use one matrix in the same way share its packed buffers.
  void fill(const Trimmed& filler, const Step& step, std::vector<Binding>& bindings) {
    const std::vector<KernelBuffer>& buffers = filler.kernel->buffers;
    std::vector<int> read;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i].read) read.push_back(bindings[filler.sources[i]].buffer);
    }
    const auto [entry, is_new] =
        fillings_.try_emplace({filler.kernel.get(), read}, pipeline_.repacking.size());
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (!buffers[i].written) continue;
      bindings[filler.sources[i]] =
          is_new ? add_buffer(buffers[i]) : pipeline_.repacking[entry->second].bindings[i];
    }
    if (is_new) pipeline_.repacking.emplace_back(filler.in_place_of(step, bindings)).boundary = {};
  }

  Binding add_buffer(const KernelBuffer& buffer) {
    const auto index = static_cast<int>(pipeline_.packed.size());
    pipeline_.packed.push_back(buffer.size.constant() * size_of(buffer.dtype));
    pipeline_.buffers.push_back({Buffer::Role::Packed, index, buffer.dtype, {buffer.size}, {1}});
    return {static_cast<int>(pipeline_.buffers.size()) - 1};
  }

  const Graph& graph_;
  Pipeline& pipeline_;
  const DimValues sizes_ = graph_.opt_dims();
  std::map<std::pair<std::shared_ptr<const Kernel>, std::vector<bool>>, Recipe> recipes_;
  // By kernel and by the buffers that it reads: an entry of Pipeline::repacking.
  std::map<std::pair<const Kernel*, std::vector<int>>, std::size_t> fillings_;
};

}  // namespace

void repack_constants(const Graph& graph, Pipeline& pipeline) {
  if (std::ranges::none_of(graph.inputs, &Input::constant)) return;
  Repacker repacker(graph, pipeline);
  for (Step& step : pipeline.steps) {
    if (step.kernel->product) repacker.rewrite(step);
  }
}

}  // namespace ks
