// Every config that the tuner may pick gives the reference's results, on both targets.

#include "catalogue.h"
#include "support/harness.h"

namespace ks::test {
namespace {

class Templates : public testing::TestWithParam<std::tuple<Specimen, std::string>> {
 protected:
  static const Specimen& specimen() { return std::get<0>(GetParam()); }
  static const std::string& device() { return std::get<1>(GetParam()); }
  static std::string descriptor() { return from_script(specimen().script); }

  static void check_random_configs(int first_seed, int count) {
    for (int seed = first_seed; seed < first_seed + count; ++seed) {
      const Harness harness(descriptor(), device(), random_configs(seed));
      EXPECT_TRUE(harness.check()) << to_string(harness.program().report({})[0].config);
    }
  }
};

TEST_P(Templates, RunAsOneKernelByDefaultAndWhenMisaligned) {
  const Harness harness(descriptor(), device());
  ASSERT_EQ(harness.program().pipeline().steps.size(), 1);
  EXPECT_EQ(kind_name(*harness.program().pipeline().steps[0].kernel), specimen().kind);
  EXPECT_TRUE(harness.check());
  EXPECT_TRUE(harness.check({.offset = 1}));
}

TEST_P(Templates, RunAtEveryWidth) {
  const Harness plain(descriptor(), device());
  const Problem problem{*plain.program().pipeline().steps[0].kernel,
                        plain.program().device().target()};
  const Parameter widths = search_space(problem)[0];
  ASSERT_EQ(widths.name, "width");
  ASSERT_GE(widths.values.size(), 3);
  for (const std::int64_t width : widths.values) {
    Config settings{{"width", width}, {"resident", 0}, {"block", 64}};
    if (problem.target.is_cuda())
      settings["team"] = std::min<std::int64_t>(default_config(problem)["team"], 64);
    EXPECT_TRUE(matches_reference(descriptor(), device(), {}, forcing(settings)))
        << "width " << width;
  }
}

TEST_P(Templates, RunInASampleOfTheirSearchSpace) { check_random_configs(0, 3); }

// Longer than a StreamWriter's buffer, and cut by the threads' tiles, so that runs start anywhere.
TEST(Streaming, WritesRowsThatStartAnywhere) {
  for (const std::string op : {"add(x, bias)", "softmax(x, dim=-1)"}) {
    const std::string script = R"(
        n = dim(min=0, opt=4099, max=5000)
        x = input(dtype=bfloat16, shape=[9, n])
        bias = input(dtype=bfloat16, shape=[n])
        y = )" + op + "\noutput(y)";
    const Harness harness(from_script(script), "cpu",
                          forcing({{"stream", 1}, {"prefetch", 1}, {"tile", 4096}}));
    for (const std::int64_t n : {1, 31, 64, 161, 2048, 4099}) {
      for (const std::int64_t offset : {0, 5})
        EXPECT_TRUE(harness.check({.dims = {{"n", n}}, .offset = offset})) << op << ", " << n;
    }
  }
}

// Lines that are shorter than a cache line, that join the next, and that span tiles and threads.
TEST(Streaming, WritesTilesWhoseLinesStartAnywhere) {
  const std::string descriptor = from_script(R"(
      m = dim(min=0, opt=70, max=500)
      n = dim(min=0, opt=301, max=500)
      x = input(dtype=float32, shape=[2, n, m])
      turned = permute(x, dims=[0, 2, 1])
      y = contiguous(turned)
      z = cast(y, dtype=bfloat16)
      output(y, z))");
  for (const auto& [side, width] : {std::pair{16, 4}, {64, 16}}) {
    const Harness harness(
        descriptor, "cpu",
        forcing(
            {{"stream", 1}, {"prefetch", 1}, {"tile", 16384}, {"side", side}, {"width", width}}));
    ASSERT_EQ(kind_name(*harness.program().pipeline().steps.at(0).kernel), "transpose");
    for (const std::int64_t m : {1, 65, 70}) {
      for (const std::int64_t n : {1, 3, 17, 64, 301}) {
        for (const std::int64_t offset : {0, 5}) {
          EXPECT_TRUE(harness.check({.dims = {{"m", m}, {"n", n}}, .offset = offset}))
              << side << ": " << m << " x " << n;
        }
      }
    }
  }
}

using SlowTemplates = Templates;
TEST_P(SlowTemplates, RunInALargeSampleOfTheirSearchSpace) { check_random_configs(3, 30); }

const auto kCases =
    testing::Combine(testing::ValuesIn(catalogue()), testing::ValuesIn(test_devices()));
const auto kName = [](const auto& entry) {
  return test_name(std::get<0>(entry.param).name + "_" + std::get<1>(entry.param));
};
INSTANTIATE_TEST_SUITE_P(, Templates, kCases, kName);
INSTANTIATE_TEST_SUITE_P(, SlowTemplates, kCases, kName);

}  // namespace
}  // namespace ks::test
