// Where the CPU's timed runs find their tensors.

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "codegen/descriptor/descriptor.h"
#include "support/devices.h"
#include "support/script.h"
#include "support/spied_device.h"
#include "tuner/worker/testbed.h"

namespace ks {
namespace {

// The address of each binding, in each run.
using Runs = std::vector<std::vector<std::uint64_t>>;

struct Recorder final : Module {
  Recorder(Runs& into, std::size_t count) : runs(into), bindings(count) {}

  void launch(const Grid& /*grid*/, std::span<const std::uint64_t> arguments,
              Stream /*stream*/) const override {
    const std::vector addresses(arguments.begin(), arguments.begin() + std::ptrdiff_t(bindings));
    if (runs.empty() || runs.back() != addresses) runs.push_back(addresses);
  }

  Runs& runs;
  std::size_t bindings;
};

// How many places each input of the last step is read from.
std::map<std::string, std::size_t> places_of_inputs(const std::string& script) {
  const Graph graph = parse_descriptor(test::from_script(script));
  const Pipeline pipeline = fuse(graph);
  const Step& step = pipeline.steps.back();
  Runs runs;
  test::SpiedDevice device(test::shared_device("cpu"), [&](Device&, const Binary&) {
    return std::make_shared<Recorder>(runs, step.bindings.size());
  });
  Testbed testbed(device, pipeline, static_cast<int>(pipeline.steps.size()) - 1, {});
  testbed.time(default_config({*step.kernel, device.target(), {}}), {}, 2000);

  std::map<std::string, std::size_t> counts;
  for (std::size_t i = 0; i < step.bindings.size(); ++i) {
    const Buffer& buffer = pipeline.buffers[step.bindings[i].buffer];
    std::set<std::uint64_t> places;
    for (const auto& run : runs) places.insert(run[i]);
    const bool is_input = buffer.role == Buffer::Role::Input;
    std::size_t& count = counts[is_input ? graph.inputs[buffer.index].name : "others"];
    count = std::max(count, places.size());
  }
  return counts;
}

TEST(TimingOnTheCpu, ReadsMoreThanTheCacheBeforeItComesBackToAWeight) {
  const auto places = places_of_inputs(R"(
      x = input(dtype=float32, shape=[2, 1024])
      w = input(dtype=float32, shape=[1024, 1024])
      p = softmax(x, dim=0)
      y = matmul(p, w)
      output(y))");
  EXPECT_GT((places.at("w") - 1) * (4 << 20), test::shared_device("cpu")->target().cache_bytes);
  EXPECT_EQ(places.at("others"), 1);
}

TEST(TimingOnTheCpu, LeavesActivationsInTheCache) {
  const auto places = places_of_inputs(R"(
      x = input(dtype=float32, shape=[64, 1024])
      y = softmax(x, dim=1)
      output(y))");
  EXPECT_EQ(places.at("x"), 1);
}

}  // namespace
}  // namespace ks
