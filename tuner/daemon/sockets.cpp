#include "tuner/daemon/sockets.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <memory>
#include <stdexcept>

#include "runtime/support/system.h"

namespace ks {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr std::string_view kHttpScheme = "http://";

OwnedFile make_socket(int family) {
  OwnedFile file(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval connect_limit{.tv_sec = 30};
  if (file) setsockopt(file.get(), SOL_SOCKET, SO_SNDTIMEO, &connect_limit, sizeof connect_limit);
  return file;
}

// `act` is bind or connect. If it fails, there is no socket and errno says why.
OwnedFile unix_socket(const std::string& path, int (*act)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path;
  OwnedFile folder;
  if (name.size() >= sizeof address.sun_path) {  // It has room for only 107 characters.
    folder = OwnedFile(open(parent_of(path).c_str(), O_PATH | O_CLOEXEC));
    name = fmt::format("/proc/self/fd/{}/{}", folder.get(), path.substr(path.rfind('/') + 1));
  }
  if (name.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return OwnedFile();
  }
  name.copy(address.sun_path, name.size());
  OwnedFile file = make_socket(AF_UNIX);
  if (file && act(file.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) {
    return file;
  }
  return OwnedFile();
}

// Tries `act` on each address of "HOST:PORT", until it succeeds.
template <typename Act>
OwnedFile tcp_socket(const std::string& address, const std::string& purpose, const Act& act) {
  const std::size_t colon = address.rfind(':');
  const std::string port = colon == std::string::npos ? "" : address.substr(colon + 1);
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  std::uint16_t number = 0;
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), number);
  if (host.empty() || error != std::errc() || end != port.data() + port.size()) {
    throw std::invalid_argument(fmt::format("'{}' is not of the form HOST:PORT", address));
  }

  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), port.c_str(), &wanted, &found)) {
    throw std::runtime_error(fmt::format("{}: {}", purpose, gai_strerror(failure)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (; found != nullptr; found = found->ai_next) {
    OwnedFile file = make_socket(found->ai_family);
    if (file && act(file.get(), *found)) return file;
  }
  throw_errno(purpose);
}

}  // namespace

std::string default_socket_path(const std::string& store_path) { return store_path + ".sock"; }

SocketFile::SocketFile(std::string path) : path_(std::move(path)) {
  if (is_listening(path_)) throw std::runtime_error("another daemon is listening on " + path_);
  struct stat status{};
  if (lstat(path_.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) unlink(path_.c_str());

  // Nobody can connect before listen(), and by then it is private.
  socket_ = unix_socket(path_, bind);
  if (!socket_ || chmod(path_.c_str(), 0600) != 0 || lstat(path_.c_str(), &status) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on " + path_);
  }
  inode_ = status.st_ino;
}

SocketFile::~SocketFile() {
  struct stat status{};
  if (lstat(path_.c_str(), &status) == 0 && status.st_ino == inode_) unlink(path_.c_str());
}

bool is_listening(const std::string& socket_path) {
  return static_cast<bool>(unix_socket(socket_path, connect));
}

OwnedFile listen_on_tcp(const std::string& address) {
  return tcp_socket(address, "cannot listen on " + address, [](int socket, const addrinfo& at) {
    const int yes = 1;  // Or a restart would have to wait for old connections to time out.
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    return bind(socket, at.ai_addr, at.ai_addrlen) == 0 && listen(socket, SOMAXCONN) == 0;
  });
}

std::string address_of(const OwnedFile& tcp_socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(tcp_socket.get(), address, &size);
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return storage.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                                       : fmt::format("{}:{}", host.data(), port.data());
}

std::string authority_of(const std::string& url) {
  if (url.starts_with(kUnixScheme)) return "localhost";
  if (!url.starts_with(kHttpScheme)) {
    throw std::invalid_argument(
        fmt::format("'{}' is not of the form http://HOST:PORT or unix:PATH", url));
  }
  return url.substr(kHttpScheme.size(), url.size() - kHttpScheme.size() - url.ends_with('/'));
}

OwnedFile connect_to(const std::string& url) {
  const std::string purpose = "cannot reach " + url;
  if (url.starts_with(kUnixScheme)) {
    OwnedFile file = unix_socket(url.substr(kUnixScheme.size()), connect);
    if (!file) throw_errno(purpose);
    return file;
  }
  return tcp_socket(authority_of(url), purpose, [](int socket, const addrinfo& at) {
    return connect(socket, at.ai_addr, at.ai_addrlen) == 0;
  });
}

}  // namespace ks
