#include "runtime/program/process_counters.h"

#include <unordered_set>

#include "runtime/support/fork.h"

namespace ks {
namespace {

ForkSafeMutex counters_mutex;
ProgramCounters of_destroyed;

// Never destroyed, because a static Program may outlast any other static.
std::unordered_set<const CountedProgram*>& living() {
  static auto& programs = *new std::unordered_set<const CountedProgram*>;
  return programs;
}

void add(ProgramCounters& sum, const ProgramCounters& part) {
  sum.kernels += part.kernels;
  sum.compiles += part.compiles;
  sum.cache_hits += part.cache_hits;
  sum.tuned += part.tuned;
  sum.launches += part.launches;
  sum.fallbacks += part.fallbacks;
}

}  // namespace

ProgramCounters process_counters() {
  const std::lock_guard lock(counters_mutex);
  ProgramCounters sum = of_destroyed;
  for (const CountedProgram* program : living()) add(sum, program->read());
  return sum;
}

CountedProgram::CountedProgram(std::function<ProgramCounters()> read) : read_(std::move(read)) {
  const std::lock_guard lock(counters_mutex);
  living().insert(this);
}

CountedProgram::~CountedProgram() {
  const std::lock_guard lock(counters_mutex);
  add(of_destroyed, read());
  living().erase(this);
}

}  // namespace ks
