#include <gmock/gmock.h>

#include <array>

#include "codegen/descriptor/descriptor.h"
#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"
#include "runtime/bundle/make_bundle.h"
#include "runtime/program/staging.h"
#include "runtime/program/tuning_key.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using namespace std::string_view_literals;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

Program through_a_bundle(const std::string& descriptor, const std::string& device,
                         const std::shared_ptr<Store>& store) {
  const std::array destinations = {Destination::of(shared_device(device))};
  const std::string bytes = write_bundle(make_bundle(descriptor, destinations, store));
  return load_bundle(parse_bundle(bytes), shared_device(device));
}

void expect_the_reference(const Program& program, const Graph& graph, const DimValues& dims,
                          std::int64_t offset) {
  std::vector<HostTensor> inputs = reference::generate_inputs(graph, dims);
  std::vector<NodeId> wanted;
  for (const Output& output : graph.outputs) wanted.push_back(output.node);
  const auto expected =
      reference::interpret(graph, dims, reference::bind_inputs(graph, inputs), wanted);
  const auto got =
      run_staged(program, std::span(inputs).first(arguments_of(graph).size()), dims, offset);
  for (std::size_t k = 0; k < got.size(); ++k) {
    EXPECT_EQ(reference::mismatch(got[k], expected[k]), std::nullopt)
        << testing::PrintToString(dims) << " at offset " << offset;
  }
}

KERNSMITH_DEVICE_SUITE(Bundles);

TEST_P(Bundles, RunAtEverySizeAndAlignment) {
  const std::string descriptor = from_script(R"(
    n = dim(min=0, opt=32, max=40)
    packed = input(dtype=uint8, shape=[3, n])
    scale = input(dtype=float16, shape=[3, 1])
    codes = unpack_bits(packed, bits=4)
    y = mul(codes, scale)
    output(y))");
  const Graph graph = parse_descriptor(descriptor);
  const Program program = through_a_bundle(descriptor, device(), nullptr);
  for (std::int64_t n = 0; n <= 40; ++n) {
    for (const int offset : {0, 1}) expect_the_reference(program, graph, {n}, offset);
  }
  EXPECT_EQ(program.counters().compiles + program.counters().cache_hits, 0);
}

TEST_P(Bundles, CarryEachBucketsWinner) {
  const std::string descriptor = from_script(R"(
    n = dim(min=0, opt=64, max=900)
    x = input(dtype=int32, shape=[n, 64])
    y = mul(x, 3)
    output(y))");
  const Graph graph = parse_descriptor(descriptor);
  const Step step = fuse(graph).steps[0];
  const DeviceInfo& info = shared_device(device())->info();
  for (const auto& [n, width] : {std::pair(64, 2), std::pair(4, 1)}) {
    Config config = default_config({*step.kernel, info.target, {n}});
    config["width"] = width;
    private_store()->put_winner({tuning_key(step, {n}, info), config, {n}});
  }

  const Program bundled = through_a_bundle(descriptor, device(), private_store());
  const Harness compiled(descriptor, device());
  for (const int n : {3, 64, 900}) {
    const StepReport report = bundled.report({n})[0];
    EXPECT_EQ(report.source, n == 900 ? ConfigSource::OptWinner : ConfigSource::Winner);
    EXPECT_TRUE(report.binary->code == compiled.program().report({n})[0].binary->code);
    expect_the_reference(bundled, graph, {n}, 0);
  }
  EXPECT_FALSE(bundled.report({3})[0].binary->code == bundled.report({64})[0].binary->code);
}

TEST_P(Bundles, OfVersion1RunOnMisalignedTensors) {
#ifndef __x86_64__
  if (device() == "cpu") GTEST_SKIP() << "the fixture's CPU code is for x86";
#endif
  const Bundle bundle = read_bundle(FIXTURES "/version1.ksb");
  const Program program = load_bundle(bundle, shared_device(device()));
  expect_the_reference(program, parse_descriptor(bundle.descriptor), {64, 32, 16}, 1);
}

TEST_P(Bundles, OfVersion2RepackAndRunEachClassOfRows) {
#ifndef __x86_64__
  if (device() == "cpu") GTEST_SKIP() << "the fixture's CPU code is for x86";
#endif
  const Bundle bundle = read_bundle(FIXTURES "/version2.ksb");
  const Graph graph = parse_descriptor(bundle.descriptor);
  EXPECT_FALSE(bundle.pipeline.repacking.empty());
  for (const std::int64_t rows : {2, 12}) {
    const std::vector<HostTensor> inputs = reference::generate_inputs(graph, {rows});
    const Program program =
        load_bundle(bundle, shared_device(device()), constants_among(graph, inputs));
    EXPECT_FALSE(program.report({2})[0].binary->code == program.report({12})[0].binary->code);
    expect_the_reference(program, graph, {rows}, 0);
  }
}

TEST(BundleCode, FitsTheSharedMemoryOfLaterGpus) {
  if (std::ranges::count(test_devices(), "sim") == 0) GTEST_SKIP() << "it needs the simulator";
  const std::string descriptor = from_script(R"(
    x = input(dtype=float16, shape=[40, 64])
    y = linear(x, x)
    output(y))");
  const Graph graph = parse_descriptor(descriptor);
  const Step step = fuse(graph).steps[0];
  Destination a100 = Destination::of(shared_device("sim:sm_80"));
  Config large = {{"rows", 128}, {"columns", 128}, {"depth", 64}, {"stages", 4}, {"warp_rows", 64}};
  large.merge(default_config({*step.kernel, a100.device.target, {}}));
  private_store()->put_winner({tuning_key(step, {}, a100.device), large, {}});
  Bundle bundle = make_bundle(descriptor, std::array{a100}, private_store());
  for (Bundle::Code& code : bundle.codes) code.architecture = "sm_80";  // As a real card's.
  bundle = parse_bundle(write_bundle(bundle));

  for (const char* name : {"sim:sm_80", "sim:sm_86"}) {
    const Program program = load_bundle(bundle, shared_device(name));
    EXPECT_EQ(program.report({})[0].source == ConfigSource::Default, name == "sim:sm_86"sv);
    expect_the_reference(program, graph, {}, 0);
  }
}

TEST(BundleCode, KnowsEachArchitecturesSharedMemory) {
  if (std::ranges::count(test_devices(), "sim") == 0) GTEST_SKIP() << "it needs the simulator";
  for (const int sm : {75, 80, 86, 89, 90, 100, 120}) {
    EXPECT_EQ(typical_cuda_target(sm).shared_bytes,
              shared_device("sim:sm_" + std::to_string(sm))->target().shared_bytes);
  }
}

TEST(BundleCode, IsChosenBestFirst) {
  const auto gpu = [](int sm, bool is_simulated) {
    return architectures_that_run_on(
        {.target = typical_cuda_target(sm), .estimated = is_simulated});
  };
  EXPECT_THAT(gpu(86, false), AllOf(Contains("sm_80"), Not(Contains("sm_89"))));
  EXPECT_THAT(gpu(86, false), Not(Contains("sim:sm_86")));
  EXPECT_THAT(std::vector({gpu(86, true)[0], gpu(86, true)[1]}), ElementsAre("sim:sm_86", "sm_86"));
#ifdef __x86_64__
  EXPECT_THAT(architectures_that_run_on(Destination::typical("avx512").device),
              ElementsAre("avx512", "avx2", "x86_64"));
#endif
}

TEST(BundleCode, TakesAllThreadsUnlessOneIsNeeded) {
  const auto threads_of_last_step = [](std::string_view script) {
    const std::array destinations = {Destination::of(open_device("cpu", 3))};
    const Bundle bundle = make_bundle(from_script(script), destinations, nullptr);
    return bundle.codes[0].plan.kernels.back().base->rendered.launches[0].threads.x;
  };
  const std::string inputs = R"(
    x = input(dtype=int32, shape=[64])
    i = input(dtype=int64, shape=[64])
  )";
  EXPECT_EQ(threads_of_last_step(inputs + "y = add(x, i)\n output(y)"), 0);
  EXPECT_EQ(threads_of_last_step(inputs + "y = scatter_add(x, i, x, dim=0)\n output(y)"), 1);
}

}  // namespace
}  // namespace ks::test
