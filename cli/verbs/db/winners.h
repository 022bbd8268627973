#pragma once

// Choosing and showing a store's winners.

#include <string>
#include <vector>

#include "cli/verbs/db.h"
#include "cli/verbs/report.h"
#include "runtime/store/store.h"
#include "tuner/gains.h"

namespace ks::cli {

bool has_file(const Store& store);
// Throws std::runtime_error if the store has met a fault.
void require_sound(const Store& store);
// Writes the file of --output, which must not be the database.
void write_output(const CommonOptions& common, const std::string& path, std::string_view text);

// What --device and some names select.
class Selection {
 public:
  Selection(const CommonOptions& common, KernelNames names);

  bool includes(const std::string& label, const TuningKey& key) const;
  // By name. The store's file may be missing. A name that matches none is bad input.
  std::vector<Winner> winners(Store& store) const;
  Gains gains(Store& store) const;

 private:
  std::string model_;
  KernelNames names_;
};

std::string label_of(const Winner& winner,
                     const Gains& gains);     // "norm sum, div", and never blank.
std::string kernel_of(const Winner& winner);  // "map 3fa91c07"
std::string sizes_of(const Winner& winner);   // "[131072]"
std::string device_text(const std::string& model, int threads);  // "AMD EPYC (avx2), 2 threads"

Json winners_json(const std::vector<Winner>& winners, const Gains& gains);
void print_winners(const std::vector<Winner>& winners, const Gains& gains);

}  // namespace ks::cli
