// Random descriptors, sizes, layouts and configs against the reference. For other seeds:
//
//   KERNSMITH_TEST_SEEDS=0:10000 build/bin/random_test --gtest_filter='RandomGraphs.*'
//
// The graphs from seed 1000000 on have matrix products and attention. Those from 2000000 on are
// layers: several products, and what fuses with them.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "child_process.h"
#include "codegen/descriptor/descriptor.h"
#include "codegen/ir/hash.h"
#include "draft.h"
#include "layers.h"
#include "shrink.h"
#include "support/harness.h"

namespace ks::test {
namespace {

constexpr std::uint64_t kQuickSeeds = 40;
constexpr std::uint64_t kQuickProductSeeds = 10;
constexpr std::uint64_t kLayerSeeds = 20;
constexpr std::uint64_t kFirstProductSeed = 1'000'000;
constexpr std::uint64_t kFirstLayerSeed = 2'000'000;
constexpr int kTrials = 4;

Script script_of(std::uint64_t seed) {
  Dice dice(seed);
  if (seed >= kFirstLayerSeed) return random_layer(dice);
  return random_script(dice, seed >= kFirstProductSeed);
}

// The first is at the opt sizes. With one seed in three, the last is misaligned.
Trial trial_of(const Graph& graph, std::uint64_t seed, int number) {
  Trial trial{
      .seed = mix(seed, number), .special_values = number % 2 == 1, .may_compare_little = true};
  if (number == kTrials - 1 && seed % 3 == 0) trial.offset = 1;
  Dice dice(trial.seed);
  for (const Dim& dim : graph.dims) {
    const std::int64_t most = std::min(dim.max, Draft::kGrowth * dim.opt);
    const std::int64_t any = dice.between(dim.min, most);
    const std::int64_t one = std::max<std::int64_t>(dim.min, 1);
    trial.dims[dim.name] = number == 0 ? dim.opt : dice.pick({dim.min, one, most, any, any, any});
  }
  return trial;
}

// A call that is refused, or that faults, has no results to compare.
bool has_results(const Harness& harness, const Trial& trial) {
  const DimValues dims = harness.dims_of(trial);
  for (const Requirement& requirement : harness.program().graph().requirements) {
    if (requirement.must_be_zero.evaluate(dims) != 0) return false;
  }
  try {
    harness.expect(trial);
  } catch (const std::invalid_argument&) {
    return false;
  }
  return true;
}

struct Verdict {
  int compared = 0;
  std::string failure;
};

std::string configs_of(const Program& program) {
  std::string text;
  for (const StepReport& step : program.report(program.graph().opt_dims())) {
    text += " {" + to_string(step.config) + "}";
  }
  return text;
}

Verdict run_trials(const Script& script, const std::string& device, std::uint64_t seed) {
  Verdict verdict;
  try {
    const Harness harness(descriptor_of(script), device,
                          seed % 4 == 0 ? ProgramOptions{} : random_configs(seed));
    const std::string configs = configs_of(harness.program());
    for (int number = 0; number < kTrials && verdict.failure.empty(); ++number) {
      const Trial trial = trial_of(harness.program().graph(), seed, number);
      if (!has_results(harness, trial)) continue;
      ++verdict.compared;
      if (const testing::AssertionResult result = harness.check(trial); !result) {
        verdict.failure =
            fmt::format("{}\nwith dims {}, offset {}, {} values and configs{}", result.message(),
                        testing::PrintToString(trial.dims), trial.offset,
                        trial.special_values ? "special" : "plain", configs);
      }
    }
  } catch (const std::exception& error) {
    verdict.failure = error.what();
  }
  return verdict;
}

Verdict judge(const Script& script, const std::string& device, std::uint64_t seed) {
  try {
    const std::string reply = in_child_process([&] {
      const Verdict verdict = run_trials(script, device, seed);
      return static_cast<char>(verdict.compared) + verdict.failure;
    });
    return {reply.at(0), reply.substr(1)};
  } catch (const std::runtime_error& error) {
    return {.failure = error.what()};
  }
}

void check_seeds(const std::string& device, std::uint64_t first, std::uint64_t end) {
  std::uint64_t compared = 0;
  for (std::uint64_t seed = first; seed < end; ++seed) {
    fmt::print(stderr, "{} ", seed);
    const Script script = script_of(seed);
    const Verdict verdict = judge(script, device, seed);
    compared += verdict.compared;
    if (verdict.failure.empty()) continue;
    const Script small = shrink(script, [&](const Script& candidate) {
      return !judge(candidate, device, seed).failure.empty();
    });
    ADD_FAILURE() << "seed " << seed << ": " << judge(small, device, seed).failure << "\n"
                  << descriptor_of(small);
  }
  fmt::print(stderr, "\n{} calls of {} graphs were compared\n", compared, end - first);
  if (end - first >= kQuickSeeds) {
    EXPECT_GE(compared, (end - first) * kTrials * 3 / 4);
  }
}

KERNSMITH_DEVICE_SUITE(RandomGraphs);

TEST_P(RandomGraphs, MatchTheReference) {
  const char* seeds = std::getenv("KERNSMITH_TEST_SEEDS");
  if (seeds == nullptr) {
    check_seeds(device(), 0, kQuickSeeds);
    return check_seeds(device(), kFirstProductSeed, kFirstProductSeed + kQuickProductSeeds);
  }
  const std::string range = seeds;
  const std::size_t colon = range.find(':');
  const std::uint64_t first = std::stoull(range);
  check_seeds(device(), first,
              colon == std::string::npos ? first + 1 : std::stoull(range.substr(colon + 1)));
}

KERNSMITH_DEVICE_SUITE(SlowRandomLayers);

TEST_P(SlowRandomLayers, MatchTheReference) {
  check_seeds(device(), kFirstLayerSeed, kFirstLayerSeed + kLayerSeeds);
}

// Compiling is what takes the time, so many more graphs can go as far as their source.
TEST(RandomSources, AreRenderedForBothTargets) {
  const std::vector<Target> targets = {{.register_bytes = 64, .processors = 32},
                                       {.kind = Target::Kind::Cuda, .sm = 90, .processors = 132}};
  for (std::uint64_t number = 1000; number < 1550; ++number) {
    const std::uint64_t seed = number + (number < 1300   ? 0
                                         : number < 1500 ? kFirstProductSeed
                                                         : kFirstLayerSeed);
    const std::string descriptor = descriptor_of(script_of(seed));
    const Graph graph = parse_descriptor(descriptor);
    const ProgramOptions options = random_configs(seed);
    const auto render_all = [&] {
      for (const Step& step : fuse(graph).steps) {
        for (const Target& target : targets) {
          const Problem problem{*step.kernel, target, graph.opt_dims()};
          const Config config = default_config(problem);
          EXPECT_EQ(objection_to(problem, config), "") << descriptor;
          render(problem, options.force(0, problem, config).value_or(config));
          render_general(problem);
        }
      }
    };
    EXPECT_NO_THROW(render_all()) << "seed " << seed << "\n" << descriptor;
  }
}

TEST(Shrinking, LeavesOnlyWhatFails) {
  const Script script = {"x = input(dtype=float32, shape=[3, 4], strides=[1, 3])",
                         "a = sum(x, dim=0)",
                         "b = exp(a)",
                         "c = neg(b)",
                         "output(c)",
                         "output(a)"};
  const Script expected = {"a = input(dtype=float32, shape=['4'])", "b = exp(a)", "output(b)"};
  EXPECT_EQ(shrink(script,
                   [](const Script& candidate) {
                     return std::count(candidate.begin(), candidate.end(), "b = exp(a)") > 0;
                   }),
            expected);
}

}  // namespace
}  // namespace ks::test
