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
    auto [tasks, threads, tile, shared_bytes, cluster] = launch.grid_at(problem.sizes);
    if (!problem.target.is_cuda()) {
      const int processors = problem.target.processors;
      tile = std::clamp<std::int64_t>(tasks.count(), 1, tile);
      threads = std::min<std::int64_t>({threads == 0 ? processors : threads.count(), processors,
                                        (tasks.count() + tile - 1) / tile});
      candidate.cpu_threads = std::max(candidate.cpu_threads, threads.count());
    }
    const auto show = [](const auto& xyz) { return fmt::format("{}x{}x{}", xyz.x, xyz.y, xyz.z); };
    text += fmt::format("{} tasks, {} threads, tile {}, {} shared bytes, cluster {}", show(tasks),
                        show(threads), tile, shared_bytes, show(cluster));
    for (const KernelArgument& argument : launch.arguments) {
      text += fmt::format(", {}:{}", static_cast<int>(argument.kind),
                          argument.value.evaluate(problem.sizes));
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
    candidate.binary = compile(std::move(rendered));
  } catch (const std::exception&) {
    std::promise<Binary> failure;
    failure.set_exception(std::current_exception());
    candidate.binary = failure.get_future();
  }
  return candidate;
}

std::shared_future<Binary> CandidateBuilder::compile(RenderedKernel kernel) {
  std::string& source = kernel.source;
  if (const auto found = binaries_.find(source); found != binaries_.end()) return found->second;
  if (binaries_.size() == kMostRemembered) binaries_.clear();
  std::shared_future<Binary> binary =
      std::async(std::launch::async,
                 [&compiler = compiler_, source, user = kernel.user, stop = stop_.get_token()] {
                   return compiler.compile(source, stop, user.get());
                 });
  return binaries_.emplace(std::move(source), std::move(binary)).first->second;
}

}  // namespace ks
