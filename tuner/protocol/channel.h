#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>

#include "tuner/protocol/archive.h"

namespace ks {

struct ChannelClosed : std::runtime_error {
  ChannelClosed() : std::runtime_error("the other process has gone") {}
};

// One direction of a stream socket, which it does not own. Throws ChannelClosed.
class Channel final : public Archive {
 public:
  enum class Direction : std::uint8_t { Send, Receive };

  // While it waits it calls `on_idle` many times a second, which gives up by throwing.
  Channel(int socket, Direction direction, std::function<void()> on_idle = {});

 private:
  void bytes(void* data, std::size_t size) override;

  int socket_;
  Direction direction_;
  std::function<void()> on_idle_;
};

}  // namespace ks
