#pragma once

#include <functional>

#include "runtime/program/program.h"

namespace ks {

// The sum over every program that the process has made. Thread-safe.
ProgramCounters process_counters();

// Includes a program in that sum. It is asked only when the sum is, so a call pays nothing.
class CountedProgram {
 public:
  explicit CountedProgram(std::function<ProgramCounters()> read);
  CountedProgram(const CountedProgram&) = delete;
  CountedProgram& operator=(const CountedProgram&) = delete;
  ~CountedProgram();  // Reads the last counts, which stay in the sum.

  ProgramCounters read() const { return read_(); }

 private:
  std::function<ProgramCounters()> read_;
};

}  // namespace ks
