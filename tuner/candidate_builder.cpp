#include "tuner/candidate_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <utility>

namespace ks {
namespace {

constexpr std::size_t kMostRemembered = 256;

void describe_launches(const RenderedKernel& kernel, const Problem& problem, Candidate& candidate) {
  std::string& text = candidate.launches;
  for (const Launch& launch : kernel.launches) {
    const std::int64_t tasks = launch.tasks.evaluate(problem.sizes);
    std::int64_t tile = launch.tile.evaluate(problem.sizes);
    std::int64_t threads = launch.threads;
    if (!problem.target.is_cuda()) {
      const int processors = problem.target.processors;
      tile = std::clamp<std::int64_t>(tasks, 1, tile);
      threads = threads == 0 ? processors : std::min(launch.threads, processors);
      threads = std::min(threads, (tasks + tile - 1) / tile);
      candidate.cpu_threads = std::max(candidate.cpu_threads, static_cast<int>(threads));
    }
    text += fmt::format("{} tasks, {} threads, tile {}", tasks, threads, tile);
    for (const Expr& scalar : launch.scalars) {
      text += fmt::format(", {}", scalar.evaluate(problem.sizes));
    }
    text += '\n';
  }
}

}  // namespace

Candidate CandidateBuilder::start(const Config& config) {
  Candidate candidate{config};
  try {
    RenderedKernel rendered = render(problem_, config);
    candidate.vector_type = rendered.vector_type;
    describe_launches(rendered, problem_, candidate);
    candidate.binary = compile(std::move(rendered.source));
  } catch (const std::exception&) {
    std::promise<Binary> failure;
    failure.set_exception(std::current_exception());
    candidate.binary = failure.get_future();
  }
  return candidate;
}

std::shared_future<Binary> CandidateBuilder::compile(std::string source) {
  if (const auto found = binaries_.find(source); found != binaries_.end()) return found->second;
  if (binaries_.size() == kMostRemembered) binaries_.clear();
  std::shared_future<Binary> binary =
      std::async(std::launch::async, [&compiler = compiler_, source, stop = stop_.get_token()] {
        return compiler.compile(source, stop);
      });
  return binaries_.emplace(std::move(source), std::move(binary)).first->second;
}

}  // namespace ks
