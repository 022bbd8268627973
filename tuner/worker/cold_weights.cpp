#include "tuner/worker/cold_weights.h"

#include <algorithm>

#include "codegen/render/render.h"

namespace ks {
namespace {

bool is_weight(const Pipeline& pipeline, const Step& step, const Binding& binding) {
  const std::string_view kind = kind_name(*step.kernel);
  const Buffer::Role role = pipeline.buffers[binding.buffer].role;
  return (kind == "product" || kind == "attention") && binding.after == kNoNode &&
         (role == Buffer::Role::Input || role == Buffer::Role::Constant ||
          role == Buffer::Role::Packed);
}

}  // namespace

ColdWeights::ColdWeights(Device& device, const Pipeline& pipeline, const Step& step,
                         std::span<const std::span<std::byte>> buffers) {
  constexpr std::size_t kAlignment = 256;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    addresses_.push_back(buffers[i].data());
    if (buffers[i].empty() || !is_weight(pipeline, step, step.bindings[i])) continue;
    weights_.push_back({i, copy_bytes_});
    copy_bytes_ += (buffers[i].size() + kAlignment - 1) / kAlignment * kAlignment;
  }
  const std::size_t enough = 2 * device.target().cache_bytes;
  if (copy_bytes_ >= enough) weights_.clear();  // They push themselves out.
  if (weights_.empty()) return;

  copies_ = (enough + copy_bytes_ - 1) / copy_bytes_;
  memory_ = device.allocate(copies_ * copy_bytes_);
  for (std::size_t copy = 0; copy < copies_; ++copy) {
    for (const auto& [binding, offset] : weights_) {
      std::ranges::copy(buffers[binding], memory_.get() + copy * copy_bytes_ + offset);
    }
  }
}

std::span<void* const> ColdWeights::next() {
  for (const auto& [binding, offset] : weights_) {
    addresses_[binding] = memory_.get() + turn_ * copy_bytes_ + offset;
  }
  turn_ = (turn_ + 1) % copies_;
  return addresses_;
}

}  // namespace ks
