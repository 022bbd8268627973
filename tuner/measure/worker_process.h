#pragma once

#include <sys/types.h>

#include <string>

#include "tuner/measure/owned_file.h"

namespace ks {

// Where kernsmith-worker is. Throws std::runtime_error if it is not found.
std::string worker_path();

// A running kernsmith-worker. It is spawned and not forked, because a child of a process that has
// used CUDA or OpenMP can use neither. It dies with this object, or with the thread that made it.
class WorkerProcess {
 public:
  // Throws std::system_error.
  WorkerProcess(const std::string& path, const OwnedFile& fixture);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  int socket() const { return socket_.get(); }

  struct Ending {
    std::string how;
    bool by_sigkill = false;
  };
  // Kills it if it still lives.
  Ending end();

 private:
  OwnedFile socket_;
  pid_t pid_ = 0;
};

}  // namespace ks
