#include "tuner/protocol/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace ks {
namespace {

// A kernel that overwrites its worker's memory must not exhaust the tuner's.
constexpr std::size_t kLongestField = std::size_t{256} << 20;
constexpr int kIdleMilliseconds = 50;

}  // namespace

Channel::Channel(int socket, Direction direction, std::function<void()> on_idle)
    : Archive(kLongestField),
      socket_(socket),
      direction_(direction),
      on_idle_(std::move(on_idle)) {}

void Channel::bytes(void* data, std::size_t size) {
  const bool sending = direction_ == Direction::Send;
  auto* next = static_cast<char*>(data);
  while (size > 0) {
    const ssize_t moved = sending ? send(socket_, next, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                  : recv(socket_, next, size, MSG_DONTWAIT);
    if (moved > 0) {
      next += moved;
      size -= moved;
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) throw ChannelClosed();
    pollfd ready{.fd = socket_, .events = static_cast<short>(sending ? POLLOUT : POLLIN)};
    if (poll(&ready, 1, on_idle_ ? kIdleMilliseconds : -1) <= 0 && on_idle_) on_idle_();
  }
}

}  // namespace ks
