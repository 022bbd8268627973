#include "tuner/daemon/daemon.h"

#include <fmt/core.h>
#include <unistd.h>

#include <optional>
#include <stdexcept>

#include "tuner/daemon/routes.h"
#include "tuner/daemon/sockets.h"
#include "tuner/daemon/submission.h"
#include "tuner/measure/worker_process.h"
#include "tuner/queue/stopping.h"

namespace ks {
namespace {

constexpr std::size_t kShortestToken = 16;
constexpr std::chrono::milliseconds kTick(1000);

// Also returns when the socket's file is deleted, as by whoever clears the cache's folder.
void serve_store(const DaemonOptions& options, JobDevices& devices, const std::stop_token& stop) {
  const std::shared_ptr<Store> store = Store::open(options.store);
  JobQueue(*store).require_writable();

  const std::string path =
      options.socket.empty() ? default_socket_path(store->path()) : options.socket;
  SocketFile file(path);
  TuningService service(*store, devices, options);
  std::optional<HttpServer> remote;
  if (!options.tcp_address.empty()) {
    OwnedFile socket = listen_on_tcp(options.tcp_address);
    options.log("listening on http://" + address_of(socket));
    remote.emplace(std::move(socket), api_handler(service, {options.token, options.accepts_source}),
                   kMostRequestBytes);
  }
  const HttpServer local(file.take_socket(), api_handler(service, {.accepts_source = true}),
                         kMostRequestBytes);
  options.log(fmt::format("listening on unix:{}, for the jobs in {}", path, store->path()));

  do {
    if (access(path.c_str(), F_OK) != 0) return options.log(path + " has been deleted");
    service.start_lanes();
  } while (sleep_unless_stopped(kTick, stop));
}

}  // namespace

void run_daemon(const DaemonOptions& options, const std::stop_token& stop) {
  if (!options.tcp_address.empty() && options.token.size() < kShortestToken) {
    throw std::invalid_argument(
        fmt::format("TCP needs a token of at least {} characters in KERNSMITH_TOKEN, such as "
                    "`openssl rand -hex 16` prints",
                    kShortestToken));
  }
  worker_path();  // Or every job would fail, and be set aside.
  JobDevices devices(options.devices);
  while (!stop.stop_requested()) serve_store(options, devices, stop);
  options.log("stopped");
}

}  // namespace ks
