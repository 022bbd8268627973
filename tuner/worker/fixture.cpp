#include "tuner/worker/fixture.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <new>
#include <set>
#include <system_error>
#include <utility>

#include "codegen/ir/hash.h"
#include "codegen/ir/kernel.h"
#include "codegen/reference/blindness.h"
#include "codegen/user/user_kernel.h"
#include "tuner/protocol/archive.h"
#include "tuner/worker/memory_limit.h"
#include "tuner/worker/step_inputs.h"

namespace ks {
namespace {

constexpr std::int64_t kSlabElements = 1 << 18;

// `kMove` is pread or pwrite.
template <auto kMove>
class FileArchive final : public Archive {
 public:
  explicit FileArchive(int file) : file_(file) {}

  void tensor(HostTensor& values) { (*this)(values.dtype, values.shape, values.bytes); }

  void expectations(std::vector<Expectation>& after) {
    match_size(after);
    for (auto& [slabs, known] : after) {
      (*this)(slabs);
      match_size(known);
      for (auto& [k, estimate] : known) {
        (*this)(k, estimate.bounds);
        tensor(estimate.value);
      }
    }
  }

  void match_size(auto& values) {
    std::size_t size = values.size();
    (*this)(size);
    values.resize(size);
  }

 private:
  void bytes(void* data, std::size_t size) override {
    for (std::size_t done = 0; done < size;) {
      const ssize_t moved = kMove(file_, static_cast<char*>(data) + done, size - done, offset_);
      if (moved <= 0) {
        throw std::system_error(moved < 0 ? errno : EIO, std::generic_category(),
                                "cannot keep the reference's values");
      }
      done += moved;
      offset_ += moved;
    }
  }

  int file_;
  off_t offset_ = 0;
};

// Schedules go wrong most often at the ends.
std::set<std::int64_t> sample_of(const Slabs& slabs, std::uint64_t seed) {
  return {0, static_cast<std::int64_t>(mix(seed, slabs.count) % slabs.count), slabs.count - 1};
}

std::vector<Expectation> expectations_of(const Graph& graph, const Step& step,
                                         SlabReference& reference, std::uint64_t seed) {
  std::vector<Expectation> after(step.bindings.size());
  const auto is_known = [&](NodeId node) {
    return node != kNoNode && (!graph.is_declared(node) || reference.given().contains(node));
  };
  std::vector<NodeId> undivided;  // They are worked out together, since they share work.
  for (std::size_t i = 0; i < after.size(); ++i) {
    const NodeId node = step.bindings[i].after;
    if (!is_known(node)) continue;
    auto& [slabs, known] = after[i];
    slabs = reference.divide(node, kSlabElements);
    if (slabs.count == 1) {
      undivided.push_back(node);
      continue;
    }
    for (const std::int64_t k : sample_of(slabs, seed)) {
      known.emplace_back(k, reference.slab(node, slabs, k));
    }
  }

  std::vector<reference::Estimate> results = reference.whole(undivided);
  auto result = results.begin();
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (!is_known(step.bindings[i].after) || after[i].slabs.count > 1) continue;
    after[i].known.emplace_back(0, std::move(*result++));
  }
  return after;
}

// With a user's files in place of generated data and of the reference's results.
reference::NodeValues ordinary_inputs(const Graph& graph, const DimValues& dims, const Step& step,
                                      const reference::InputOptions& options) {
  reference::NodeValues given = step_inputs(graph, dims, step, options);
  for (std::size_t i = 0; step.kernel->user && i < step.bindings.size(); ++i) {
    const UserKernel::Tensor& tensor = step.kernel->user->tensors[i];
    if (tensor.input) given[step.bindings[i].before] = *tensor.input;
    if (tensor.answer) given[step.bindings[i].after] = *tensor.answer;
  }
  return given;
}

Fixture fixture_of(const Graph& graph, const DimValues& dims, const Step& step,
                   reference::NodeValues given, std::uint64_t seed) {
  const auto reference = std::make_shared<SlabReference>(graph, dims, std::move(given));
  return {reference, expectations_of(graph, step, *reference, seed)};
}

// Of the first result that no slab would show to be wrong.
std::optional<std::string> blindness_of(const Graph& graph, const Step& step,
                                        const Fixture& fixture) {
  for (std::size_t i = 0; i < step.bindings.size(); ++i) {
    std::optional<std::string> why;
    for (const auto& [k, estimate] : fixture.after[i].known) {
      why = reference::blindness(graph, step.bindings[i].after, estimate);
      if (!why) break;
    }
    if (why) return fmt::format("in argument {}, {}", i, *why);
  }
  return std::nullopt;
}

// Nothing where NaN has no place, or is itself a fault, as it is in an index.
std::optional<Fixture> non_finite_fixture(const Graph& graph, const DimValues& dims,
                                          const Step& step, const reference::InputOptions& options,
                                          const Fixture& ordinary) {
  // Only ops say what becomes of a NaN.
  if (const auto& user = step.kernel->user; user && (user->data_dims || !user->has_fallback()))
    return std::nullopt;
  try {
    reference::NodeValues given = step_inputs(graph, dims, step, options, true);
    if (given == ordinary.reference->given()) return std::nullopt;
    return fixture_of(graph, dims, step, std::move(given), options.seed);
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<Fixture> make_fixtures(const Graph& graph, const DimValues& dims, const Step& step,
                                   std::uint64_t seed) {
  std::optional<std::string> first_failure;
  try {
    const MemoryLimit limit;
    for (const auto& reals : reference::kRealRanges) {
      const reference::InputOptions options{.seed = seed, .reals = reals};
      std::vector<Fixture> fixtures;
      fixtures.push_back(
          fixture_of(graph, dims, step, ordinary_inputs(graph, dims, step, options), seed));
      if (auto why = blindness_of(graph, step, fixtures[0])) {
        if (!first_failure) first_failure = std::move(why);
        continue;
      }
      if (auto second = non_finite_fixture(graph, dims, step, options, fixtures[0])) {
        fixtures.push_back(std::move(*second));
      }
      return fixtures;
    }
  } catch (const std::bad_alloc&) {
    throw std::runtime_error("the reference needs more than half of the available memory");
  }
  throw std::runtime_error(
      fmt::format("a wrong kernel could pass: {}. Give the inputs a \"range\" that avoids this",
                  first_failure.value_or("")));
}

void save_fixtures(std::vector<Fixture>& fixtures, int file) {
  FileArchive<pwrite> archive(file);
  archive.match_size(fixtures);
  for (Fixture& fixture : fixtures) {
    std::vector<NodeId> nodes;
    for (const auto& [node, values] : fixture.reference->given()) nodes.push_back(node);
    archive(nodes);
    // Writing changes nothing.
    for (const auto& [node, values] : fixture.reference->given()) {
      archive.tensor(const_cast<HostTensor&>(values));
    }
    archive.expectations(fixture.after);
  }
}

std::vector<Fixture> load_fixtures(const Graph& graph, const DimValues& dims, int file) {
  FileArchive<pread> archive(file);
  std::vector<Fixture> fixtures;
  archive.match_size(fixtures);
  for (Fixture& fixture : fixtures) {
    std::vector<NodeId> nodes;
    archive(nodes);
    reference::NodeValues given;
    for (const NodeId node : nodes) archive.tensor(given[node]);
    fixture.reference = std::make_shared<SlabReference>(graph, dims, std::move(given));
    archive.expectations(fixture.after);
  }
  return fixtures;
}

}  // namespace ks
