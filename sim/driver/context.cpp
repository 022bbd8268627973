#include "sim/driver/context.h"

#include <algorithm>

namespace ks::sim {

Context::Context(int ordinal, const Architecture& architecture)
    : device(ordinal), card(architecture) {
  create_stream(Stream::Legacy);
}

std::shared_ptr<Stream> Context::create_stream(Stream::Kind kind) {
  // A destroyed stream stays until its work is done.
  std::erase_if(streams_, [](const std::shared_ptr<Stream>& stream) {
    return stream.use_count() == 1 && stream->kind() != Stream::Legacy && stream->is_idle();
  });
  return streams_.emplace_back(std::make_shared<Stream>(*this, kind));
}

void Context::check_healthy() const {
  if (sticky_error) throw Error(*sticky_error);
}

void Context::synchronize() {
  // The stream used last goes first, since its work is the likeliest to be missing a wait.
  std::vector<std::shared_ptr<Stream>> order = streams_;
  std::sort(order.begin(), order.end(),
            [](const auto& a, const auto& b) { return a->last_use() > b->last_use(); });
  for (const std::shared_ptr<Stream>& stream : order) stream->synchronize();
}

void Context::release(AddressSpace& memory, uint64_t address) {
  if (const auto entry = pool_of.extract(address)) {
    const uint64_t bytes = memory.find(address)->bytes;
    entry.mapped()->in_use -= bytes;
    entry.mapped()->kept += bytes;
  }
  allocations.erase(address);
  memory.release(address);
}

void Context::reset(AddressSpace& memory) {
  for (const std::shared_ptr<Stream>& stream : streams_) stream->discard();
  streams_.resize(1);
  while (!allocations.empty()) release(memory, allocations.begin()->first);
  for (const std::shared_ptr<Pool>& pool : pools) pool->trim_to(0);
  sticky_error.reset();
  last_launch.reset();
}

}  // namespace ks::sim
