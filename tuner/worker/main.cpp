// kernsmith-worker runs the tuner's candidates, so that one that crashes or hangs harms nothing.

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "codegen/descriptor/descriptor.h"
#include "tuner/protocol/channel.h"
#include "tuner/protocol/messages.h"
#include "tuner/worker/testbed.h"

namespace ks {
namespace {

class Server {
 public:
  explicit Server(const Assignment& assignment)
      : device_(open_device(assignment.device, assignment.cpu_threads)),
        graph_(parse_descriptor(assignment.descriptor)),
        pipeline_(fuse(graph_)),
        dims_(assignment.dims),
        fixtures_(graph_, dims_, assignment.seed) {}

  Reply answer(const Request& request) {
    switch (request.kind) {
      case Request::Kind::Derive: {
        testbed_.reset();
        Fixture fixture = fixtures_.make(pipeline_.steps.at(request.step));
        save_fixture(fixture, kWorkerFixture);
        set_up(request.step).use(std::move(fixture));
        break;
      }
      case Request::Kind::Reload:
        set_up(request.step).use(load_fixture(kWorkerFixture));
        break;
      case Request::Kind::Blank:
        set_up(request.step);
        break;
      case Request::Kind::Check:
        return testbed().check(request.config, request.binary);
      case Request::Kind::Time:
        return testbed().time(request.config, request.binary, request.samples);
    }
    return {};
  }

 private:
  Testbed& set_up(int step) { return testbed_.emplace(*device_, pipeline_, step, dims_); }

  Testbed& testbed() {
    if (!testbed_) throw std::logic_error("a candidate came before its step");
    return *testbed_;
  }

  std::shared_ptr<Device> device_;
  Graph graph_;
  Pipeline pipeline_;
  DimValues dims_;
  FixtureMaker fixtures_;
  std::optional<Testbed> testbed_;
};

// Ends only by throwing. After a failure the device may be unusable, so nothing is retried here.
[[noreturn]] void serve(Channel& in, Channel& out) {
  std::uint32_t version = kProtocolVersion;
  out(version);
  Assignment assignment;
  in(assignment);
  Server server(assignment);
  for (Reply reply;;) {
    out(reply);
    Request request;
    in(request);
    reply = server.answer(request);
  }
}

}  // namespace
}  // namespace ks

int main() {
  // A kernel that hangs must not outlive a tuner that was killed, nor one that crashes fill a disk.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);

  try {
    ks::Channel in(ks::kWorkerSocket, ks::Channel::Direction::Receive);
    ks::Channel out(ks::kWorkerSocket, ks::Channel::Direction::Send);
    try {
      ks::serve(in, out);
    } catch (const std::exception& error) {
      ks::Reply reply{.status = ks::Reply::Status::Failed, .detail = error.what()};
      out(reply);
    }
  } catch (const std::exception&) {
    std::fputs("kernsmith-worker: no tuner is listening. Use `kernsmith tune`.\n", stderr);
  }
  return 1;
}
