#pragma once

// The verbs of the `kernsmith` command (docs/command.md). Each prints its result and says whether
// it succeeded. Bad input throws std::invalid_argument.

#include <string>
#include <vector>

namespace ks::cli {

using Assignments = std::vector<std::string>;  // Each is "NAME=VALUE".

struct CommonOptions {
  bool json = false;
  std::string device;  // Empty for the default, as is `db`.
  std::string db;
};

struct RunArguments {
  std::string file;
  Assignments inputs;
  Assignments outputs;
  Assignments dims;
  std::vector<std::string> kernels;
  bool check = false;
};
bool run(const CommonOptions& common, const RunArguments& arguments);

struct EmitArguments {
  std::string file;
  std::string arch;
  std::string format = "source";
  Assignments settings;
  Assignments dims;
  std::vector<std::string> kernels;  // Kernel files, and at most one number.
};
bool emit(const CommonOptions& common, const EmitArguments& arguments);

struct ExplainArguments {
  std::string file;
  Assignments dims;
  std::vector<std::string> kernels;
};
bool explain(const CommonOptions& common, const ExplainArguments& arguments);

bool doctor(const CommonOptions& common);

// On standard error and, under --json, on standard output too.
void report_error(const CommonOptions& common, const std::string& message);

}  // namespace ks::cli
