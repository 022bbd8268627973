#pragma once

// The verbs that work on the database: those under `db`, and `report`.

#include "cli/verbs/verbs.h"

namespace ks::cli {

// Each is a descriptor's name, or the start of a kernel's hash. None means all.
using KernelNames = std::vector<std::string>;

struct ListArguments {
  KernelNames kernels;
};
bool db_list(const CommonOptions& common, const ListArguments& arguments);

struct ExportArguments {
  KernelNames kernels;
  std::string output;
  bool measurements = false;
  bool jobs = false;
};
bool db_export(const CommonOptions& common, const ExportArguments& arguments);

struct ImportArguments {
  std::vector<std::string> files;
};
bool db_import(const CommonOptions& common, const ImportArguments& arguments);

struct PinArguments {
  KernelNames kernels;
  std::string sizes;
  Assignments settings;
  bool undo = false;
};
bool db_pin(const CommonOptions& common, const PinArguments& arguments);

bool db_verify(const CommonOptions& common);

struct PruneArguments {
  std::string max_size;
  std::string unused_for = "30d";
};
bool db_prune(const CommonOptions& common, const PruneArguments& arguments);

struct ReportArguments {
  KernelNames kernels;
  std::string output = "kernsmith-report.html";
};
bool report(const CommonOptions& common, const ReportArguments& arguments);

}  // namespace ks::cli
