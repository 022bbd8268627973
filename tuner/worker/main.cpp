// kernsmith-worker runs the tuner's candidates, so that one that crashes or hangs harms nothing.

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "codegen/ir/kernel.h"
#include "runtime/user/package.h"
#include "runtime/user/translation.h"
#include "tuner/protocol/channel.h"
#include "tuner/protocol/messages.h"
#include "tuner/worker/device_facts.h"
#include "tuner/worker/edge_check.h"
#include "tuner/worker/memory_limit.h"
#include "tuner/worker/packed_buffers.h"
#include "tuner/worker/testbed.h"

namespace ks {
namespace {

class Server {
 public:
  Server(const Assignment& assignment, const Package& package)
      : device_(open_device(assignment.device, assignment.cpu_threads)),
        translation_(translate(package.descriptor, package.kernels, device_->target())),
        dims_(assignment.dims),
        seed_(assignment.seed) {}

  Reply answer(const Request& request) {
    switch (request.kind) {
      case Request::Kind::Derive: {
        testbed_.reset();
        const Step whole = with_repacked_constants(pipeline_, pipeline_.steps.at(request.step));
        auto fixtures = make_fixtures(graph_, dims_, whole, seed_);
        save_fixtures(fixtures, kWorkerFixture);
        set_up(request.step).use(std::move(fixtures), request.repacking);
        break;
      }
      case Request::Kind::Reload:
        set_up(request.step).use(load_fixtures(graph_, dims_, kWorkerFixture), request.repacking);
        break;
      case Request::Kind::Blank:
        set_up(request.step);
        break;
      case Request::Kind::Check:
        return check(request.config, request.binary);
      case Request::Kind::Time:
        return testbed().time(request.config, request.binary, request.samples);
      case Request::Kind::Release:
        break;
    }
    return {};
  }

 private:
  Testbed& set_up(int step) {
    edges_.reset();
    if (pipeline_.steps.at(step).kernel->user)
      edges_.emplace(*device_, graph_, pipeline_, step, dims_, seed_);
    return testbed_.emplace(*device_, pipeline_, step, dims_);
  }

  Reply check(const Config& config, const Binary& binary) {
    Reply reply = testbed().check(config, binary);
    if (!edges_ || reply.status != Reply::Status::Done) return reply;
    if (auto complaint = edges_->complaint(config, binary)) {
      reply.status = Reply::Status::Wrong;
      reply.detail = std::move(*complaint);
    }
    return reply;
  }

  Testbed& testbed() {
    if (!testbed_) throw std::logic_error("a candidate came before its step");
    return *testbed_;
  }

  std::shared_ptr<Device> device_;
  const Translation translation_;
  const Graph& graph_ = translation_.graph;
  const Pipeline& pipeline_ = translation_.pipeline;
  DimValues dims_;
  std::uint64_t seed_;
  std::optional<Testbed> testbed_;
  std::optional<EdgeCheck> edges_;
};

Reply describe(const std::string& device) {
  try {
    return {.device = facts_about(open_device(device)->info())};
  } catch (const std::invalid_argument& error) {
    return {.status = Reply::Status::BadInput, .detail = error.what()};
  }
}

void serve_until_released(const Assignment& assignment, Channel& in, Channel& out) {
  Server server(assignment, unpack(assignment.descriptor));
  for (Reply reply;;) {
    out(reply);
    Request request;
    in(request);
    if (request.kind == Request::Kind::Release) return;
    reply = server.answer(request);
  }
}

// After a failure the device may be unusable, so nothing is retried here.
[[noreturn]] void serve(Channel& in, Channel& out) {
  std::uint32_t version = kProtocolVersion;
  out(version);
  while (true) {
    Assignment assignment;
    in(assignment);
    Reply reply;
    if (assignment.descriptor.empty()) {
      reply = describe(assignment.device);
    } else {
      serve_until_released(assignment, in, out);
    }
    out(reply);
  }
}

Reply failure(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error)) {
    return {.status = Reply::Status::Unavailable, .detail = "the host is out of memory"};
  }
  const bool may_pass = dynamic_cast<const DeviceUnavailable*>(&error) != nullptr;
  return {.status = may_pass ? Reply::Status::Unavailable : Reply::Status::Failed,
          .detail = error.what()};
}

}  // namespace
}  // namespace ks

int main() {
  // A kernel that hangs must not outlive a tuner that was killed, nor one that crashes fill a disk.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  ks::volunteer_for_the_oom_killer();

  try {
    ks::Channel in(ks::kWorkerSocket, ks::Channel::Direction::Receive);
    ks::Channel out(ks::kWorkerSocket, ks::Channel::Direction::Send);
    try {
      ks::serve(in, out);
    } catch (const std::exception& error) {
      ks::Reply reply = ks::failure(error);
      out(reply);
    }
  } catch (const std::exception&) {
    std::fputs("kernsmith-worker: no tuner is listening. Use `kernsmith tune`.\n", stderr);
  }
  return 1;
}
