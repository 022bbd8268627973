// usage: daemon_client DESCRIPTOR DEVICE
//
// A user's process, for the tests beside it. It calls a program and a frozen copy of it, and checks
// every result, until the first has run with a tuned config a few times. Then it prints a report.

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <exception>
#include <thread>

#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"
#include "runtime/program/program.h"
#include "runtime/program/staging.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

void call_until_tuned(const std::string& descriptor, const std::string& device) {
  const Program program(descriptor, open_device(device), {.store = Store::open()});
  const Program frozen(descriptor, open_device(device), {.store = Store::open(), .frozen = true});
  const Graph& graph = program.graph();
  const DimValues dims = graph.opt_dims();
  std::vector<HostTensor> inputs = reference::generate_inputs(graph, dims, {.seed = 7});
  const std::vector<NodeId> wanted = {graph.outputs.at(0).node};
  const reference::Estimate expected =
      reference::interpret(graph, dims, reference::bind_inputs(graph, inputs), wanted).front();
  const HostTensor first = run_staged(frozen, inputs, dims).front();

  int untuned_calls = 0;
  for (int tuned_calls = 0; tuned_calls < 3;) {
    if (const auto wrong = reference::mismatch(run_staged(program, inputs, dims)[0], expected)) {
      throw std::runtime_error(*wrong);
    }
    ++(program.counters().tuned > 0 ? tuned_calls : untuned_calls);
    if (untuned_calls + tuned_calls == 1) {
      std::puts("calling");
      std::fflush(stdout);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  const bool repeats = run_staged(frozen, inputs, dims).front() == first;
  fmt::print(R"({{"untuned_calls": {}, "config": "{}", "frozen_tuned": {}, "frozen_repeats": {}}})",
             untuned_calls, to_string(program.report(dims).at(0).config), frozen.counters().tuned,
             repeats);
}

}  // namespace
}  // namespace ks

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::invalid_argument("usage: daemon_client DESCRIPTOR DEVICE");
    ks::call_until_tuned(ks::File::open(argv[1]).read(), argv[2]);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
