#pragma once

// Declares verbs and their options. It hides CLI11, which is slow to compile: only main.cpp, which
// defines these functions, includes that.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cli/verbs/verbs.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace ks::cli {

// What a command line asks for.
struct Invocation {
  CommonOptions common;
  std::function<bool()> action;
};

// A handle on the command, or on one of its verbs. Parsing writes to the variables given here.
class Verb {
 public:
  enum class Need : bool { Optional, Required };

  // It gets the common options.
  Verb(CLI::App& app, Invocation& invocation);

  Verb add_verb(const char* name, const char* summary);

  void runs(const std::function<bool(const CommonOptions&)>& action);
  // Returns the arguments that `action` will be given.
  template <typename Arguments>
  Arguments& runs(bool (*action)(const CommonOptions&, const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    runs([=](const CommonOptions& common) { return action(common, *arguments); });
    return *arguments;
  }

  void add_flag(const char* flag, bool& value, const char* help);
  // `form` stands for the value in the help: "PATH".
  void add_option(const char* flag, const char* form, std::string& value, const char* help);
  void add_option(const char* flag, const char* form, std::vector<std::string>& repeated,
                  const char* help);
  void add_operand(const char* name, std::string& value, const char* help,
                   Need need = Need::Required);
  void add_operands(const char* name, std::vector<std::string>& values, const char* help,
                    Need need = Need::Required);

  void add_dims(Assignments& dims) {
    add_option("--dim", "NAME=N", dims, "Use this size in place of a dim's opt");
  }

  void add_kernels(std::vector<std::string>& files) {
    add_option("--kernel", "F.json", files, "Use a kernel of your own; one for each target");
  }

 private:
  CLI::App* app_;
  Invocation* invocation_;
};

void add_verbs(Verb command);
void add_tune(Verb command);
void add_report(Verb command);
void add_db(Verb command);

}  // namespace ks::cli
