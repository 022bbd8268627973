#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "runtime/device/device.h"
#include "runtime/program/sized_kernel.h"
#include "tuner/protocol/messages.h"
#include "tuner/worker/checked_buffer.h"
#include "tuner/worker/cold_weights.h"
#include "tuner/worker/fixture.h"

namespace ks {

// Runs one step's candidates on buffers of its own. The device and the pipeline must outlive it.
class Testbed {
 public:
  // With `alignments`, each binding's address is a multiple of that and no more.
  Testbed(Device& device, const Pipeline& pipeline, int step, DimValues dims,
          std::span<const int> alignments = {});

  // Needed for check(). `repacking` is as packed_buffers() takes it.
  void use(std::vector<Fixture> fixtures, std::span<const Binary> repacking);

  // Learns the results that only a user's default config knows, as its first check() would.
  // Returns why they could not tell a wrong kernel, if so.
  std::optional<std::string> adopt_results(const Config& defaults, const Binary& binary);

  Reply check(const Config& config, const Binary& binary);
  Reply time(const Config& config, const Binary& binary, int samples);

 private:
  struct Loaded {
    std::shared_ptr<const Module> module;
    SizedKernel kernel;
    GuardedMemory scratch;
  };

  void expect(std::size_t binding, const std::shared_ptr<SlabReference>& reference,
              Expectation expected);
  void set_start(std::size_t binding, const reference::NodeValues& given);
  std::string name_of_argument(std::size_t binding) const;
  Loaded& load(const Config& config, const Binary& binary);
  std::vector<double> run(Loaded& candidate, const TimingOptions& options);
  void reset(Loaded& candidate, int pass);
  bool passes_from_zeros(Loaded& candidate);
  std::optional<std::string> check_on_non_finite(Loaded& candidate, bool is_default);
  std::optional<std::string> check_behind_a_late_writer(Loaded& candidate);
  std::vector<double> time_on_cpu(Loaded& candidate, int samples);
  std::optional<std::string> inspect(const Loaded& candidate, bool is_default);

  Device& device_;
  const Pipeline& pipeline_;
  const Step& step_;
  DimValues dims_;
  std::map<int, CheckedBuffer> buffers_;  // By Binding::buffer.
  std::vector<void*> addresses_;          // By binding.
  int passes_ = 0;
  // The results that are yet to be learned from a user's default config, and what it is given.
  std::vector<std::size_t> unknown_;
  std::shared_ptr<SlabReference> reference_;
  std::optional<ColdWeights> cold_weights_;  // Made late, when the buffers hold their values.
  FaultWord fault_;
  std::map<std::string, Loaded> loaded_;  // By the digest of config and code.
};

}  // namespace ks
