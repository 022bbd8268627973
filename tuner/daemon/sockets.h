#pragma once

// Stream sockets, which child processes do not inherit. A failure throws std::runtime_error, and
// an address of the wrong form std::invalid_argument.

#include <string>

#include "tuner/measure/owned_file.h"

namespace ks {

// Where the daemon of a store listens, unless it is told otherwise.
std::string default_socket_path(const std::string& store_path);

// The file of a listening Unix socket that only its owner can use. It replaces one that a dead
// process left, and is removed with this object.
class SocketFile {
 public:
  explicit SocketFile(std::string path);
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  ~SocketFile();

  OwnedFile take_socket() { return std::move(socket_); }

 private:
  std::string path_;
  OwnedFile socket_;
  ino_t inode_ = 0;
};

bool is_listening(const std::string& socket_path);

// `address` is "HOST:PORT". With port 0, the system chooses one.
OwnedFile listen_on_tcp(const std::string& address);
std::string address_of(const OwnedFile& tcp_socket);

// `url` is "http://HOST:PORT" or "unix:PATH".
OwnedFile connect_to(const std::string& url);
// What a request to that URL names as its host.
std::string authority_of(const std::string& url);

}  // namespace ks
