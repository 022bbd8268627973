#pragma once

#include <cstddef>
#include <future>
#include <map>
#include <memory>
#include <string>

#include "codegen/render/render.h"
#include "runtime/compile/compiler.h"

namespace ks {

// A config that is being compiled, or has been.
struct Candidate {
  Config config;
  std::string vector_type;
  std::string launches;  // Equal for candidates that are launched alike.
  int cpu_threads = 0;   // The most that any of its launches keeps at work.
  // Throws if it could not be rendered or compiled.
  std::shared_future<Binary> binary;
};

// Renders configs and compiles each on a thread of its own. Those that differ only in how they are
// launched share a compile. For one thread. Its destructor stops the compiles.
class CandidateBuilder {
 public:
  // Both must outlive it.
  CandidateBuilder(const Problem& problem, const Compiler& compiler)
      : problem_(problem), compiler_(compiler) {}
  CandidateBuilder(const CandidateBuilder&) = delete;
  CandidateBuilder& operator=(const CandidateBuilder&) = delete;
  ~CandidateBuilder() { stop_.request_stop(); }

  Candidate start(const Config& config);

 private:
  std::shared_future<Binary> compile(RenderedKernel kernel);

  const Problem& problem_;
  const Compiler& compiler_;
  std::stop_source stop_;
  std::map<std::string, std::shared_future<Binary>> binaries_;  // By source.
};

}  // namespace ks
