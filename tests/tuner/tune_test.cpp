// Whole searches. None depends on the machine's speed: they end by exhausting a space, by a stop
// request, or by a budget too short for more than the least.

#include "tuner/tune.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <set>

#include "codegen/descriptor/descriptor.h"
#include "codegen/render/amalgamate.h"
#include "runtime/program/tuning_key.h"
#include "runtime/support/system.h"
#include "support/harness.h"
#include "tuner/measure/device_lock.h"
#include "tuner/search_plan.h"

namespace ks {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using Outcome = Measurement::Outcome;

constexpr double kAmple = 3600;
constexpr double kAnInstant = 1e-9;

constexpr const char* kDequantise = R"({"version": 1, "name": "dequantise",
  "dims": {"groups": {"min": 1, "opt": 256, "max": 4096}},
  "inputs": [{"name": "packed", "dtype": "uint8", "shape": ["groups", 64]},
             {"name": "scale", "dtype": "float32", "shape": ["groups", 1]}],
  "ops": [{"out": "codes", "op": "unpack_bits", "in": ["packed"], "bits": 4},
          {"out": "weights", "op": "mul", "in": ["codes", "scale"]}],
  "outputs": ["weights"]})";

// Spoils the first three sources that differ from the file `default` beside it.
constexpr const char* kSpoilingCompiler = R"sh(#!/bin/sh
  cd "$(dirname "$0")" && cat > $$.cpp
  kernel() {{ echo "extern \"C\" void kernsmith_kernel() {{ $1 }}" > $$.cpp; }}
  if [ "$1" = --version ] || cmp -s $$.cpp default; then :
  elif mkdir 1 2> /dev/null; then kernel '__builtin_trap();'
  elif mkdir 2 2> /dev/null; then kernel ''
  elif mkdir 3 2> /dev/null; then kernel 'nonsense'
  fi
  exec '{}' "$@" < $$.cpp)sh";

// A folder of the test's own, for its store and, through TMPDIR, its device locks.
class Sandbox {
 public:
  Sandbox() : folder_(parent_of(test::private_store()->path()) + "/XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) throw_errno(folder_);
    setenv("TMPDIR", folder_.c_str(), 1);
    store = Store::open(path("kernels.db"));
  }
  ~Sandbox() { unsetenv("KERNSMITH_CXX"); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  TuneOptions options(const std::string& device, double budget) const {
    return {.device = device, .store = store->path(), .budget_seconds = budget};
  }

  // Stops once `is_enough` says so.
  KernelReport tune_until(const std::string& device,
                          const std::function<bool(const CandidateCounts&)>& is_enough) const {
    std::stop_source stop;
    TuneOptions until = options(device, kAmple);
    until.stop = stop.get_token();
    until.on_progress = [&](const TuneProgress& progress) {
      if (is_enough(progress.so_far.candidates)) stop.request_stop();
    };
    return tune(kDequantise, until).kernels.at(0);
  }

  std::shared_ptr<Store> store;

 private:
  std::string folder_;
};

struct Subject {
  explicit Subject(const std::string& device, const char* descriptor = kDequantise)
      : graph(parse_descriptor(descriptor)),
        step(fuse(graph).steps.at(0)),
        problem{*step.kernel, test::shared_device(device)->target(), graph.opt_dims()},
        key(tuning_key(step, problem.sizes, test::shared_device(device)->info())) {}

  // The default comes first.
  std::vector<Config> legal() const {
    return plan_search(problem, {}, *test::private_store(), 0).configs;
  }

  Graph graph;
  Step step;
  Problem problem;
  TuningKey key;
};

// Marks all other legal configs as failed, so that a search soon runs out of them.
void leave_open(const Subject& subject, Store& store, const std::vector<Config>& open) {
  for (const Config& config : subject.legal()) {
    if (std::find(open.begin(), open.end(), config) != open.end()) continue;
    store.put_measurement(subject.key, {config, Outcome::Wrong});
  }
}

KERNSMITH_DEVICE_SUITE(Tune);

TEST_P(Tune, LeavesAWinnerThatTheNextProgramRunsWithoutCompiling) {
  const Sandbox sandbox;
  const Subject subject(device());
  const std::vector<Config> legal = subject.legal();
  const std::vector<Config> open = {legal[0], legal[1], legal[legal.size() / 2], legal.back()};
  leave_open(subject, *sandbox.store, open);

  std::vector<double> fractions;
  TuneOptions options = sandbox.options(device(), kAmple);
  options.on_progress = [&](const TuneProgress& p) { fractions.push_back(p.fraction); };
  const TuneReport report = tune(kDequantise, options);
  EXPECT_TRUE(std::is_sorted(fractions.begin(), fractions.end()));
  EXPECT_EQ(fractions.back(), 1);
  EXPECT_EQ(report.estimated, device().starts_with("sim"));

  const KernelReport& kernel = report.kernels.at(0);
  EXPECT_EQ(kernel.error, "");
  EXPECT_THAT(kernel.failures, IsEmpty());
  EXPECT_EQ(kernel.candidates.timed + kernel.candidates.skipped, open.size());
  EXPECT_EQ(kernel.candidates.resumed, legal.size() - open.size());
  EXPECT_EQ(kernel.bytes_moved, 256 * (64 + 4 + 128 * 4));
  EXPECT_EQ(kernel.baseline.config, default_config(subject.problem));
  EXPECT_THAT(open, testing::Contains(kernel.best.config));
  EXPECT_THAT(kernel.best.vector_type, testing::StartsWith("uint8"));
  EXPECT_GT(kernel.best.seconds, 0);

  const Winner winner = sandbox.store->find_winner(subject.key).value();
  EXPECT_EQ(winner.config, kernel.best.config);
  EXPECT_EQ(winner.default_seconds, kernel.baseline.seconds);
  EXPECT_EQ(winner.estimated, report.estimated);
  for (const Measurement& row : sandbox.store->measurements(subject.key)) {
    if (row.estimated && row.outcome == Outcome::Timed) {
      EXPECT_GE(row.seconds, 0.99 * winner.seconds);
    }
  }

  const test::Harness next(kDequantise, device(), {.store = sandbox.store});
  EXPECT_TRUE(next.check());
  EXPECT_EQ(next.program().counters().tuned, 1);
  EXPECT_EQ(next.program().counters().compiles, 0);
}

TEST_P(Tune, AStoppedSearchKeepsItsMeasurementsAndHasNoWinner) {
  const Sandbox sandbox;
  const Subject subject(device());
  const KernelReport kernel = sandbox.tune_until(device(), [](auto& c) { return c.timed == 3; });
  EXPECT_THAT(kernel.error, HasSubstr("stopped"));
  EXPECT_EQ(sandbox.store->measurements(subject.key).size(), 3 + kernel.candidates.skipped);
  EXPECT_FALSE(sandbox.store->find_winner(subject.key));
}

TEST_P(Tune, TheShortestBudgetStillDefendsTheStoredWinner) {
  const Sandbox sandbox;
  const Subject subject(device());
  const Config stored = subject.legal().back();
  sandbox.store->put_winner({.key = subject.key, .config = stored, .pinned = true});

  const KernelReport kernel = tune(kDequantise, sandbox.options(device(), kAnInstant)).kernels[0];
  EXPECT_EQ(kernel.candidates.timed, 2);
  EXPECT_EQ(kernel.best.config, stored);
  EXPECT_GT(kernel.best.seconds, 0);
  EXPECT_EQ(sandbox.store->find_winner(subject.key).value().config, stored);
}

TEST_P(Tune, ChecksEachStepOfAPipelineAndTunesEqualOnesOnce) {
  constexpr const char* kLayers = R"({"version": 1, "name": "layers",
    "inputs": [{"name": "x", "dtype": "float32", "shape": [48, 80]}],
    "ops": [{"out": "a", "op": "softmax", "in": ["x"], "dim": 1},
            {"out": "b", "op": "softmax", "in": ["a"], "dim": 0},
            {"out": "c", "op": "softmax", "in": ["b"], "dim": 1},
            {"out": "d", "op": "softmax", "in": ["c"], "dim": 0},
            {"out": "e", "op": "add_", "in": ["x", "d"]}],
    "outputs": ["a", "b", "c", "d"]})";
  const Sandbox sandbox;
  const Pipeline pipeline = fuse(parse_descriptor(kLayers));
  const DeviceInfo& info = test::shared_device(device())->info();
  std::map<TuningKey, std::vector<int>> steps;
  for (int i = 0; i < std::ssize(pipeline.steps); ++i) {
    const TuningKey key = tuning_key(pipeline.steps[i], {}, info);
    steps[key].push_back(i);
    // Pinned, so that only the default is tried.
    const Config config = default_config({*pipeline.steps[i].kernel, info.target, {}});
    sandbox.store->put_winner({.key = key, .config = config, .pinned = true});
  }
  ASSERT_LT(steps.size(), pipeline.steps.size());

  const TuneReport report = tune(kLayers, sandbox.options(device(), kAmple));
  ASSERT_EQ(report.kernels.size(), steps.size());
  for (const KernelReport& kernel : report.kernels) {
    EXPECT_EQ(kernel.steps, steps.at(tuning_key(pipeline.steps[kernel.steps[0]], {}, info)));
    EXPECT_THAT(kernel.failures, IsEmpty());
    EXPECT_EQ(kernel.candidates.timed, 1) << kernel.error;
  }

  TuneOptions one = sandbox.options(device(), kAnInstant);
  EXPECT_THAT(tune(kLayers, one).kernels,
              testing::Contains(testing::Field(&KernelReport::error, HasSubstr("budget"))));
  one.only = steps.rbegin()->first;
  EXPECT_THAT(tune(kLayers, one).kernels,
              testing::ElementsAre(testing::Field(&KernelReport::steps, steps.rbegin()->second)));
}

void spoil_compiler(const Sandbox& sandbox, const Subject& subject) {
  const std::string description = host_compiler()->description();
  const std::size_t start = description.rfind('(') + 1;
  const std::string compiler = description.substr(start, description.size() - start - 1);
  std::ofstream(sandbox.path("default"))
      << amalgamate(render(subject.problem, default_config(subject.problem)).source);
  std::ofstream(sandbox.path("c++")) << fmt::format(kSpoilingCompiler, compiler);
  chmod(sandbox.path("c++").c_str(), 0700);
  setenv("KERNSMITH_CXX", sandbox.path("c++").c_str(), 1);
}

TEST(TuneOnCpu, ReplacesAWinnerThatFailsBeforeTheSearchEnds) {
  const Sandbox sandbox;
  const Subject subject("cpu");
  Config spoiled = default_config(subject.problem);
  spoiled.at("unroll") *= 2;
  sandbox.store->put_winner({.key = subject.key, .config = spoiled, .sizes = {256}});
  spoil_compiler(sandbox, subject);

  const KernelReport kernel =
      sandbox.tune_until("cpu", [](const CandidateCounts& counts) { return counts.failed > 0; });
  EXPECT_THAT(kernel.error, HasSubstr("stopped"));
  EXPECT_EQ(sandbox.store->find_winner(subject.key).value().config,
            default_config(subject.problem));
}

TEST(TuneOnCpu, SaysThatTheWinnerStaysWhenNothingPasses) {
  const Sandbox sandbox;
  const Subject subject("cpu");
  sandbox.store->put_winner(
      {.key = subject.key, .config = default_config(subject.problem), .sizes = {256}});
  spoil_compiler(sandbox, subject);
  std::ofstream(sandbox.path("c++")) << "#!/bin/sh\n[ $1 = --version ] && echo broken";

  const KernelReport kernel = tune(kDequantise, sandbox.options("cpu", 0.1)).kernels.at(0);
  EXPECT_THAT(kernel.error, HasSubstr("no candidate passed, and the stored winner stays"));
}

TEST(TuneOnCpu, RecordsSpoiledCandidatesAndGoesOn) {
  const Sandbox sandbox;
  const Subject subject("cpu");
  spoil_compiler(sandbox, subject);

  std::set<Outcome> outcomes;
  std::optional<int> timed_by_then;
  const KernelReport kernel = sandbox.tune_until("cpu", [&](const CandidateCounts& counts) {
    for (const auto& row : sandbox.store->measurements(subject.key)) outcomes.insert(row.outcome);
    outcomes.erase(Outcome::Skipped);
    if (outcomes.size() == 4 && !timed_by_then) timed_by_then = counts.timed;
    return timed_by_then && counts.timed > *timed_by_then;
  });
  EXPECT_EQ(outcomes,
            (std::set{Outcome::Timed, Outcome::CompileError, Outcome::Wrong, Outcome::Crashed}));
  EXPECT_THAT(kernel.error, HasSubstr("stopped"));
  EXPECT_THAT(kernel.failures, testing::Contains(HasSubstr("the worker died")));
  EXPECT_THAT(kernel.failures, testing::Contains(HasSubstr("nonsense")));
}

TEST(TuneOnCpu, SkipsConfigsThatComeToTheSameCodeAndLaunches) {
  constexpr const char* kTiny = R"({"version": 1, "name": "tiny",
    "inputs": [{"name": "x", "dtype": "float32", "shape": [64]}],
    "ops": [{"out": "y", "op": "neg", "in": ["x"]}], "outputs": ["y"]})";
  const Sandbox sandbox;
  const Subject subject("cpu", kTiny);
  // Every tile holds the whole tensor.
  std::vector<Config> open = subject.legal();
  const Config baseline = open.front();
  std::erase_if(open, [&](Config config) {
    config.at("tile") = baseline.at("tile");
    return config != baseline;
  });
  ASSERT_GT(open.size(), 1);
  leave_open(subject, *sandbox.store, open);

  const KernelReport kernel = tune(kTiny, sandbox.options("cpu", kAmple)).kernels.at(0);
  EXPECT_EQ(kernel.candidates.timed, 1);
  EXPECT_EQ(kernel.candidates.skipped, open.size() - 1);
  EXPECT_EQ(kernel.best.config, baseline);
}

TEST(TuneOnCpu, WaitsForTheDeviceUntilItsHolderDies) {
  const Sandbox sandbox;
  const DeviceInfo info = test::shared_device("cpu")->info();
  const pid_t holder = fork();
  if (holder == 0) {
    const DeviceLock lock(info, [] {});
    raise(SIGSTOP);
  }
  ASSERT_EQ(waitpid(holder, nullptr, WUNTRACED), holder);

  int waits = 0;
  TuneOptions options = sandbox.options("cpu", kAnInstant);
  options.on_progress = [&](const TuneProgress& progress) {
    EXPECT_TRUE(progress.waiting || waits >= 3);
    if (progress.waiting && ++waits == 3) kill(holder, SIGKILL);
  };
  EXPECT_EQ(tune(kDequantise, options).kernels.at(0).error, "");
  kill(holder, SIGKILL);
  waitpid(holder, nullptr, 0);
}

TEST(TuneOnCpu, RefusesBadOptions) {
  const Sandbox sandbox;
  const auto refuses = [&](TuneOptions options, const char* message) {
    options.device = "cpu";
    EXPECT_THAT([&] { tune(kDequantise, options); },
                testing::ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
  };
  refuses({.budget_seconds = 0}, "budget");
  refuses({.dims = {4097}}, "'groups' is 4097, but must be from 1 to 4096");
  refuses({.dims = {1, 2}}, "has 1 dims");
  refuses({.only = TuningKey{"another"}}, "tuning key");
}

TEST(SearchPlan, StartsFromWhatTheStoreKnows) {
  const Sandbox sandbox;
  const Subject subject("cpu");
  const std::vector<Config> legal = subject.legal();
  ASSERT_GE(legal.size(), 8);
  const auto won = [&](const char* bucket, const std::string& device, const Config& config) {
    sandbox.store->put_winner({{subject.key.kernel, bucket, device, subject.key.threads}, config});
  };
  won("1", "another device", legal[6]);
  won("2", subject.key.device, legal[5]);
  won("4", subject.key.device, {{"obsolete", 1}});
  sandbox.store->put_winner({subject.key, legal[4]});
  for (const int i : {1, 2, 3}) {
    sandbox.store->put_measurement(subject.key, {legal[i], Outcome::Timed, 1.0 / i});
  }

  SearchPlan plan = plan_search(subject.problem, subject.key, *sandbox.store, 0);
  std::vector<Config> order;
  while (const auto number = plan.search.ask()) order.push_back(plan.configs[*number]);
  EXPECT_EQ(order.size(), legal.size() - 1);
  EXPECT_THAT(order, testing::Not(testing::Contains(legal[1])));
  order.resize(6);
  EXPECT_EQ(order, (std::vector{legal[0], legal[4], legal[3], legal[2], legal[5], legal[6]}));
  EXPECT_EQ(plan.required, 2);
}

TEST(SearchPlan, TriesPairsOfBfloat16RightAfterTheDefault) {
  const Graph graph = parse_descriptor(R"({"version": 1,
      "inputs": [{"name": "x", "dtype": "bfloat16", "shape": [64, 128]},
                 {"name": "w", "dtype": "bfloat16", "shape": [96, 128]}],
      "ops": [{"out": "y", "op": "linear", "in": ["x", "w"]}], "outputs": ["y"]})");
  const Step step = fuse(graph).steps.at(0);
  const Problem problem{*step.kernel, {.register_bytes = 64, .multiplies_bfloat16 = true}, {}};
  Config paired = default_config(problem);
  ASSERT_EQ(std::exchange(paired.at("pairs"), 1), 0);

  SearchPlan plan = plan_search(problem, {}, *test::private_store(), 0);
  EXPECT_EQ(plan.search.ask(), 0);
  EXPECT_EQ(plan.configs.at(plan.search.ask().value()), paired);
}

}  // namespace
}  // namespace ks
