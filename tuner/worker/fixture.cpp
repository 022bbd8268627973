#include "tuner/worker/fixture.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "codegen/reference/inputs.h"
#include "tuner/protocol/archive.h"

namespace ks {
namespace {

constexpr std::size_t kMostBytesRemembered = std::size_t{256} << 20;

// `kMove` is pread or pwrite.
template <auto kMove>
class FileArchive final : public Archive {
 public:
  explicit FileArchive(int file) : file_(file) {}

  void fixture(Fixture& fixture) {
    std::size_t bindings = fixture.before.size();
    (*this)(bindings);
    fixture.before.resize(bindings);
    fixture.after.resize(bindings);
    for (HostTensor& values : fixture.before) (*this)(values.dtype, values.shape, values.bytes);
    for (auto& [values, bounds] : fixture.after) {
      (*this)(values.dtype, values.shape, values.bytes, bounds);
    }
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

}  // namespace

void save_fixture(Fixture& fixture, int file) { FileArchive<pwrite>(file).fixture(fixture); }

Fixture load_fixture(int file) {
  Fixture fixture;
  FileArchive<pread>(file).fixture(fixture);
  return fixture;
}

FixtureMaker::FixtureMaker(const Graph& graph, DimValues dims, std::uint64_t seed)
    : graph_(graph), dims_(std::move(dims)), seed_(seed) {}

Fixture FixtureMaker::make(const Step& step) {
  std::vector<NodeId> read;
  std::vector<NodeId> written;
  for (const Binding& binding : step.bindings) {
    if (binding.before != kNoNode) read.push_back(binding.before);
    if (binding.after != kNoNode) written.push_back(binding.after);
  }
  learn(read);

  // Only what the step is given counts as exact: it may work out any other value in its own way.
  reference::NodeValues given;
  for (const NodeId node : read) given.emplace(node, known_.at(node));
  for (const Input& input : graph_.inputs) {
    if (!input.values.empty()) given.emplace(input.node, known_.at(input.node));
  }
  auto results = reference::interpret(graph_, dims_, std::move(given), written);

  Fixture fixture;
  auto result = results.begin();
  for (const Binding& binding : step.bindings) {
    fixture.before.push_back(binding.before == kNoNode ? HostTensor() : known_.at(binding.before));
    fixture.after.emplace_back();
    if (binding.after == kNoNode) continue;
    known_.emplace(binding.after, result->value);
    fixture.after.back() = std::move(*result++);
  }
  forget_if_large();
  return fixture;
}

void FixtureMaker::learn(const std::vector<NodeId>& nodes) {
  if (known_.empty()) {
    known_ =
        reference::bind_inputs(graph_, reference::generate_inputs(graph_, dims_, {.seed = seed_}));
  }
  std::vector<NodeId> missing;
  for (const NodeId node : nodes) {
    if (!known_.contains(node)) missing.push_back(node);
  }
  if (missing.empty()) return;
  auto results = reference::interpret(graph_, dims_, known_, missing);
  for (std::size_t i = 0; i < missing.size(); ++i) {
    known_.emplace(missing[i], std::move(results[i].value));
  }
}

void FixtureMaker::forget_if_large() {
  std::size_t bytes = 0;
  for (const auto& [node, values] : known_) bytes += values.bytes.size();
  if (bytes > kMostBytesRemembered) known_.clear();
}

}  // namespace ks
