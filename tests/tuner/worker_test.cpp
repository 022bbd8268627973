// The real worker, on hand-written kernels that each go wrong in one way.

#include "tuner/measure/worker.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <fstream>

#include "codegen/descriptor/descriptor.h"
#include "codegen/render/render.h"
#include "support/devices.h"

namespace ks {
namespace {

using testing::HasSubstr;
using Outcome = Measurement::Outcome;

constexpr const char* kInvert = R"({"version": 1, "name": "invert",
  "inputs": [{"name": "x", "dtype": "uint8", "shape": [2000]}],
  "ops": [{"out": "y", "op": "bitwise_not", "in": ["x"]}], "outputs": ["y"]})";

constexpr const char* kRight = "for (int i = 0; i < 2000; ++i) y[i] = ~x[i];";

class Candidates {
 public:
  explicit Candidates(const std::string& device)
      : device_(test::shared_device(device)),
        worker_({device, 0, kInvert, {}, 0}),
        step_(fuse(parse_descriptor(kInvert)).steps.at(0)),
        config_(default_config({*step_.kernel, device_->target(), {}})),
        right_(compile(kRight)) {
    worker_.use_checked_step(0, [] {});
  }

  // One thread runs `body`.
  Binary compile(const std::string& body) const {
    const char* head =
        device_->target().is_cuda()
            ? "__global__ void kernsmith_kernel(Args a) { if (blockIdx.x || threadIdx.x) return;"
            : "void kernsmith_kernel(const Args& a, long begin, long) { if (begin) return;";
    const int x = step_.bindings[0].before == kNoNode ? 1 : 0;
    return device_->compiler().compile(fmt::format(
        R"(struct Args {{ volatile unsigned char* slots[4]; }};
           extern "C" {}
             [[maybe_unused]] auto x = a.slots[{}], y = a.slots[{}];
             [[maybe_unused]] auto scratch = a.slots[2], fault = a.slots[3];
             {}
           }})",
        head, x, 1 - x, body));
  }

  Trial check(const Binary& binary, const Worker::Watch& watch = [] {}) {
    return worker_.check(config_, binary, watch);
  }
  Trial check_right() { return check(right_); }
  Trial time_right(int samples) {
    return worker_.time(config_, right_, samples, [] {});
  }

 private:
  std::shared_ptr<Device> device_;
  Worker worker_;
  Step step_;
  Config config_;
  Binary right_;
};

KERNSMITH_DEVICE_SUITE(TunerWorker);

TEST_P(TunerWorker, FindsEachKindOfFaultAndThenGoesOn) {
  struct Fault {
    std::string body;
    Outcome outcome;
    const char* detail;
  };
  const std::string right = kRight;
  const std::vector<Fault> faults = {
      {right + "y[1234] = y[1234] + 1;", Outcome::Wrong, "1234"},
      // The run before left the right answer, and a fixed poison would be right for these.
      {"for (int i = 0; i < 2000; ++i) if (x[i] != 0x00) y[i] = ~x[i];", Outcome::Wrong,
       "argument"},
      {"for (int i = 0; i < 2000; ++i) if (x[i] != 0x5a) y[i] = ~x[i];", Outcome::Wrong,
       "argument"},
      {right + "y[2000] = x[2000];", Outcome::Wrong, "outside its bounds"},
      {right + "y[-1] = 0;", Outcome::Wrong, "outside its bounds"},
      {right + "x[7] = y[7];", Outcome::Wrong, "only to be read"},
      {right + "scratch[0] = 0;", Outcome::Wrong, "scratch"},
      {right + "fault[0] = 1;", Outcome::Wrong, "reported a fault"},
      {"y[1LL << 50] = 0;", Outcome::Crashed, ""},
      {"for (;;) y[0] = x[0];", Outcome::TimedOut, "not finished"},
  };

  Candidates candidates(device());
  for (const Fault& fault : faults) {
    SCOPED_TRACE(fault.body);
    const Trial before = candidates.check_right();
    ASSERT_TRUE(before.passed()) << before.detail;
    const Trial trial = candidates.check(candidates.compile(fault.body));
    EXPECT_EQ(trial.outcome, fault.outcome) << trial.detail;
    EXPECT_THAT(trial.detail, HasSubstr(fault.detail));
  }
  EXPECT_THAT(candidates.time_right(3).seconds,
              testing::AllOf(testing::SizeIs(3), testing::Each(testing::Gt(0))));
}

TEST_P(TunerWorker, ItsWatchCanAbandonARun) {
  Candidates candidates(device());
  const Binary endless = candidates.compile("for (;;) y[0] = x[0];");
  EXPECT_THROW(candidates.check(endless, [] { throw OutOfTime(); }), OutOfTime);
  EXPECT_TRUE(candidates.check_right().passed());
}

std::string child_processes() {
  std::string numbers;
  std::getline(std::ifstream(fmt::format("/proc/self/task/{}/children", gettid())), numbers);
  return numbers;
}

TEST_P(TunerWorker, IsHandedOnWhileItIsShared) {
  {
    const SharedWorker sharing;
    Worker::describe(device());
    const std::string first = child_processes();
    ASSERT_NE(first, "");
    for (int descriptor = 0; descriptor < 2; ++descriptor) {
      EXPECT_TRUE(Candidates(device()).check_right().passed());
      EXPECT_EQ(child_processes(), first);
    }
  }
  EXPECT_EQ(child_processes(), "");
}

}  // namespace
}  // namespace ks
