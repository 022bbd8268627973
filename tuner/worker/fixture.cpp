#include "tuner/worker/fixture.h"

#include <unistd.h>

#include <cerrno>
#include <new>
#include <set>
#include <system_error>
#include <utility>

#include "codegen/ir/hash.h"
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

 private:
  void match_size(auto& values) {
    std::size_t size = values.size();
    (*this)(size);
    values.resize(size);
  }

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

std::vector<Expectation> expectations_of(const Step& step, SlabReference& reference,
                                         std::uint64_t seed) {
  std::vector<Expectation> after(step.bindings.size());
  std::vector<NodeId> undivided;  // They are worked out together, since they share work.
  for (std::size_t i = 0; i < after.size(); ++i) {
    const NodeId node = step.bindings[i].after;
    if (node == kNoNode) continue;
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
    if (step.bindings[i].after == kNoNode || after[i].slabs.count > 1) continue;
    after[i].known.emplace_back(0, std::move(*result++));
  }
  return after;
}

}  // namespace

Fixture make_fixture(const Graph& graph, const DimValues& dims, const Step& step,
                     std::uint64_t seed) {
  try {
    const MemoryLimit limit;
    const auto reference =
        std::make_shared<SlabReference>(graph, dims, step_inputs(graph, dims, step, seed));
    return {reference, expectations_of(step, *reference, seed)};
  } catch (const std::bad_alloc&) {
    throw std::runtime_error("the reference needs more than half of the available memory");
  }
}

void save_fixture(Fixture& fixture, int file) {
  FileArchive<pwrite> archive(file);
  std::vector<NodeId> nodes;
  for (const auto& [node, values] : fixture.reference->given()) nodes.push_back(node);
  archive(nodes);
  // Writing changes nothing.
  for (const auto& [node, values] : fixture.reference->given()) {
    archive.tensor(const_cast<HostTensor&>(values));
  }
  archive.expectations(fixture.after);
}

Fixture load_fixture(const Graph& graph, const DimValues& dims, int file) {
  FileArchive<pread> archive(file);
  std::vector<NodeId> nodes;
  archive(nodes);
  reference::NodeValues given;
  for (const NodeId node : nodes) archive.tensor(given[node]);
  Fixture fixture{std::make_shared<SlabReference>(graph, dims, std::move(given))};
  archive.expectations(fixture.after);
  return fixture;
}

}  // namespace ks
