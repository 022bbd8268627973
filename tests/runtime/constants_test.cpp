// What binding constants keeps, frees and refuses. Any step may repack, so these make their own.

#include <fmt/core.h>

#include <array>
#include <fstream>
#include <numeric>

#include "codegen/descriptor/descriptor.h"
#include "runtime/bundle/architecture.h"
#include "runtime/bundle/bundle.h"
#include "runtime/program/planner.h"
#include "runtime/program/staging.h"
#include "runtime/support/mapped_file.h"
#include "sandbox.h"
#include "support/harness.h"
#include "support/spied_device.h"

namespace ks::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::int64_t kRows = 1024;
constexpr std::int64_t kColumns = 256;
constexpr std::size_t kTableBytes = kRows * kColumns * sizeof(std::int32_t);

// The two sums become repacking steps, and the last step reads what they wrote.
Bundle bundle_for(Device& device) {
  Bundle bundle{.graph = parse_descriptor(from_script(R"(
    x = input(dtype=int32, shape=[2])
    a = input(dtype=int32, shape=[1024, 256])
    b = input(dtype=int32, shape=[1024, 256])
    rows = input(dtype=int64, shape=[64])
    picked = index_select(a, rows, dim=0)
    of_a = sum(picked, dim=0, dtype=int32)
    of_b = sum(b, dim=1, dtype=int32)
    from_a = slice(of_a, end=2)
    from_b = slice(of_b, end=2)
    both = add(from_a, from_b)
    y = add(both, x)
    output(y))"))};
  Pipeline& pipeline = bundle.pipeline = fuse(bundle.graph);
  for (Input& input : std::span(bundle.graph.inputs).subspan(1)) input.constant = true;
  pipeline.repacking.assign(pipeline.steps.begin(), pipeline.steps.end() - 1);
  pipeline.steps = {pipeline.steps.back()};
  for (Buffer& buffer : pipeline.buffers) {
    if (buffer.role != Buffer::Role::Workspace) continue;
    pipeline.packed.push_back(pipeline.slots[buffer.index].constant());
    buffer.role = Buffer::Role::Packed;
    buffer.index = static_cast<int>(pipeline.packed.size()) - 1;
  }
  const ProgramOptions options{.store = private_store(), .frozen = true};
  Planner planner(bundle.graph, pipeline, device.info(), device.compiler(), options);
  planner.add_general(std::array<std::size_t, 1>{0});
  bundle.codes.push_back({architecture_of(device.info()), *planner.plan(),
                          build_repacking(pipeline.repacking, device.target(), {},
                                          device.compiler(), options.store.get())
                              .code});
  return parse_bundle(write_bundle(bundle));
}

class Repacking : public DeviceTest {
 protected:
  Repacking() { std::iota(table.begin(), table.end(), 0); }

  ConstantValues constants(const void* data, ConstantValue::Place place = {}) const {
    return {{"a", data, DType::Int32, {kRows, kColumns}, {}, place},
            {"b", data, DType::Int32, {kRows, kColumns}, {}, place},
            {"rows", rows.data(), DType::Int64, {64}}};
  }

  static void expect_the_sums(const Program& program) {
    std::vector<HostTensor> x = {integers(DType::Int32, {1, 2})};
    const HostTensor y = run_staged(program, x, {})[0];
    constexpr std::int64_t kFirstRow = kColumns * (kColumns - 1) / 2;
    EXPECT_THAT((std::array{y.get(0).integer(), y.get(1).integer()}),
                ElementsAre(64 * (3 * kColumns) + kFirstRow + 1,
                            64 * (3 * kColumns + 1) + kFirstRow + kColumns * kColumns + 2));
  }

  std::shared_ptr<Device> real = shared_device(device());
  Bundle bundle = bundle_for(*real);
  std::vector<std::int32_t> table = std::vector<std::int32_t>(kRows * kColumns);
  std::vector<std::int64_t> rows = std::vector<std::int64_t>(64, 3);
};
INSTANTIATE_TEST_SUITE_P(, Repacking, testing::ValuesIn(test_devices()),
                         [](const auto& entry) { return test_name(entry.param); });

TEST_P(Repacking, HoldsOneSourceAtATimeAndKeepsNone) {
  struct Usage {
    std::size_t now = 0, most = 0;
    int blocks = 0;
  };
  const auto usage = std::make_shared<Usage>();
  const auto spied = std::make_shared<SpiedDevice>(real, &Device::load);
  spied->on_allocate = [usage](Device& device, std::size_t bytes) {
    Memory memory = device.allocate(bytes);
    usage->most = std::max(usage->most, usage->now += bytes);
    ++usage->blocks;
    return Memory(memory.get(), [usage, memory, bytes](std::byte*) {
      usage->now -= bytes;
      --usage->blocks;
    });
  };
  const Program program = load_bundle(bundle, spied, constants(table.data()));
  EXPECT_EQ(usage->blocks, 1);
  EXPECT_EQ(usage->now, (kRows + kColumns) * sizeof(std::int32_t));
  EXPECT_LT(usage->most, kTableBytes / 2 + (real->target().is_cuda() ? kTableBytes : 0));
  std::ranges::fill(table, 0);
  expect_the_sums(program);
}

// Of the mapping that starts at this address.
std::size_t resident_bytes(const void* start) {
  std::ifstream maps("/proc/self/smaps");
  const std::string head = fmt::format("{:x}-", reinterpret_cast<std::uintptr_t>(start));
  std::string word;
  while (maps >> word && !word.starts_with(head)) {
  }
  while (maps >> word && word != "Rss:") {
  }
  std::size_t kibibytes = 0;
  EXPECT_TRUE(maps >> kibibytes);
  return kibibytes << 10;
}

TEST_P(Repacking, LetsGoOfAMappedFileAtAnyAlignment) {
  const TempFolder folder;
  for (const std::size_t offset : {0, 4, 1}) {
    const std::string path = folder / std::to_string(offset);
    (std::ofstream(path) << std::string(offset, '\0'))
        .write(reinterpret_cast<const char*>(table.data()), kTableBytes);
    const MappedFile file(path);
    const std::byte* const start = file.bytes().data();
    expect_the_sums(load_bundle(bundle, real, constants(start + offset)));
    EXPECT_GE(resident_bytes(start), kTableBytes);
    expect_the_sums(load_bundle(bundle, real,
                                constants(start + offset, ConstantValue::Place::ReadOnlyMapping)));
    EXPECT_EQ(resident_bytes(start), 0);
  }
}

TEST(Constants, OfADestroyedProgramGoBeforeTheNextLargeAllocation) {
  const std::shared_ptr<Device> gpu = shared_device("sim");
  Memory memory = gpu->allocate(4);
  const std::weak_ptr weights = memory;
  const std::string descriptor = from_script(R"(
    w = input(dtype=int32, shape=[1], constant=true)
    y = neg(w)
    output(y))");
  {
    const Program program(
        descriptor, gpu, {},
        ConstantValues{
            {"w", memory.get(), DType::Int32, {1}, {}, ConstantValue::Place::Device, memory}});
  }
  memory.reset();
  EXPECT_FALSE(weights.expired());
  gpu->allocate(16 << 20);
  EXPECT_TRUE(weights.expired());
}

TEST_P(Repacking, ReportsItsFault) {
  rows[5] = kRows;
  EXPECT_THAT(
      thrown<std::invalid_argument>([&] { load_bundle(bundle, real, constants(table.data())); }),
      HasSubstr("index_select"));
}

TEST_P(Repacking, IsNotRepeatedForAnImage) {
  ConstantImage image = load_bundle(bundle, real, constants(table.data())).constant_image();
  const auto restored = [&] {
    return Program(bundle.graph, bundle.pipeline, bundle.codes[0].plan, {}, real, image);
  };
  expect_the_sums(restored());
  ++bundle.pipeline.packed[0];
  EXPECT_THAT(thrown<std::invalid_argument>(restored), HasSubstr("another version"));
}

TEST_P(Repacking, BindsOnlyConstantsInABundle) {
  bundle.graph.inputs[1].constant = false;
  EXPECT_THAT(thrown<std::invalid_argument>([&] { write_bundle(bundle); }),
              HasSubstr("only a call has"));
  bundle.graph.inputs[0].constant = true;
  EXPECT_THAT(thrown<std::invalid_argument>([&] { write_bundle(bundle); }),
              HasSubstr("follows a constant"));
}

}  // namespace
}  // namespace ks::test
