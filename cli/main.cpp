#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <functional>
#include <new>
#include <stdexcept>
#include <string>

#include "cli/verbs/verbs.h"

namespace ks::cli {
namespace {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kBadInput = 2;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "kernsmith " KERNSMITH_VERSION);
    app_.get_formatter()->column_width(28);
    app_.require_subcommand(0, 1);
    add_common_options(app_);
    add_run();
    add_tune();
    add_emit();
    add_explain();
    CLI::App& db = *app_.add_subcommand("db", "Look into the database of kernels");
    add_common_options(db);
    add_verb(db, "list", "List the tuned kernels", [this] { return db_list(common_); });
    add_verb(app_, "doctor", "Check the compilers, the devices and the database",
             [this] { return doctor(common_); });
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (!verb_) throw std::invalid_argument("a subcommand is needed\n\n" + app_.help());
      const bool succeeded = verb_();
      if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
        throw std::runtime_error(std::string("cannot write the output: ") + std::strerror(errno));
      }
      return succeeded ? kSuccess : kFailure;
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const CLI::ParseError& error) {
      common_.json = std::count(argv, argv + argc, std::string("--json")) > 0;
      return fail(kBadInput, std::string(error.what()) + " (see --help)");
    } catch (const std::invalid_argument& error) {
      return fail(kBadInput, error.what());
    } catch (const std::bad_alloc&) {
      return fail(kFailure, "out of memory");
    } catch (const std::logic_error& error) {
      return fail(kFailure, std::string("internal error: ") + error.what());
    } catch (const std::exception& error) {
      return fail(kFailure, error.what());
    }
  }

 private:
  void add_run() {
    CLI::App& verb = add_verb(app_, "run", "Compile a descriptor and run it",
                              [this] { return run(common_, run_); });
    add_file(verb, run_.file);
    add_assignments(verb, "--input", "NAME=F.npy", run_.inputs,
                    "Read an input; the others get generated data");
    add_assignments(verb, "--output", "NAME=F.npy", run_.outputs,
                    "Write an output, or an updated input");
    add_dims(verb, run_.dims);
    verb.add_flag("--check", run_.check, "Compare the results with the reference interpreter's");
  }

  void add_tune() {
    CLI::App& verb = add_verb(app_, "tune", "Search for the fastest configs and store them",
                              [this] { return tune(common_, tune_); });
    verb.add_option("FILE", tune_.files, "Descriptors")->required()->type_name("");
    verb.add_option("--budget", tune_.budget, "The time for all files together (default: 20s)")
        ->type_name("TIME");
    add_dims(verb, tune_.dims);
  }

  void add_emit() {
    CLI::App& verb = add_verb(app_, "emit", "Print generated code; needs no device",
                              [this] { return emit(common_, emit_); });
    add_file(verb, emit_.file);
    verb.add_option("--arch", emit_.arch, "cpu or sm_XX (default: that of --device, else sm_90)")
        ->type_name("ARCH");
    verb.add_option("--format", emit_.format, "source (the default), ptx or cubin")
        ->type_name("FORMAT");
    add_assignments(verb, "--set", "PARAM=VALUE", emit_.settings, "Change the config");
    verb.add_option("--kernel", emit_.kernel, "Only this kernel, counting from 0")->type_name("N");
    add_dims(verb, emit_.dims);
  }

  void add_explain() {
    CLI::App& verb = add_verb(app_, "explain", "Show how a descriptor becomes kernels",
                              [this] { return explain(common_, explain_); });
    add_file(verb, explain_.file);
    add_dims(verb, explain_.dims);
  }

  CLI::App& add_verb(CLI::App& parent, const char* name, const char* summary,
                     const std::function<bool()>& action) {
    CLI::App& verb = *parent.add_subcommand(name, summary);
    verb.callback([this, action] { verb_ = action; });
    add_common_options(verb);
    return verb;
  }

  void add_common_options(CLI::App& app) {
    app.add_flag("--json", common_.json, "Print one JSON object");
    app.add_option("--device", common_.device, "cpu, cuda[:N] or sim[:sm_XX]")->type_name("DEVICE");
    app.add_option("--db", common_.db, "The database (default: $KERNSMITH_DB, else in ~/.cache)")
        ->type_name("PATH");
  }

  static void add_file(CLI::App& verb, std::string& file) {
    verb.add_option("FILE", file, "A descriptor")->required()->type_name("");
  }

  static void add_dims(CLI::App& verb, Assignments& dims) {
    add_assignments(verb, "--dim", "NAME=N", dims, "Use this size in place of a dim's opt");
  }

  static void add_assignments(CLI::App& verb, const char* flag, const char* form,
                              Assignments& values, const char* help) {
    verb.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
  }

  int fail(int status, const std::string& message) const {
    report_error(common_, message);
    return status;
  }

  CLI::App app_{"Turns descriptions of tensor operations into tuned kernels.", "kernsmith"};
  std::function<bool()> verb_;
  CommonOptions common_;
  RunArguments run_;
  TuneArguments tune_;
  EmitArguments emit_;
  ExplainArguments explain_;
};

}  // namespace
}  // namespace ks::cli

int main(int argc, char** argv) { return ks::cli::CommandLine().execute(argc, argv); }
