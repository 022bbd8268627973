#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>
#include <stdexcept>
#include <string>

#include "cli/interrupts.h"
#include "cli/options/verb.h"

namespace ks::cli {

Verb::Verb(CLI::App& app, Invocation& invocation) : app_(&app), invocation_(&invocation) {
  CommonOptions& common = invocation.common;
  add_flag("--json", common.json, "Print one JSON object");
  add_option("--device", "DEVICE", common.device, "cpu, cuda[:N] or sim[:sm_XX]");
  add_option("--db", "PATH", common.db, "The store (default: $KERNSMITH_DB, else in ~/.cache)");
}

Verb Verb::add_verb(const char* name, const char* summary) {
  return {*app_->add_subcommand(name, summary), *invocation_};
}

void Verb::runs(const std::function<bool(const CommonOptions&)>& action) {
  app_->callback([invocation = invocation_, action] {
    invocation->action = [=] { return action(invocation->common); };
  });
}

void Verb::add_flag(const char* flag, bool& value, const char* help) {
  app_->add_flag(flag, value, help);
}

void Verb::add_option(const char* flag, const char* form, std::string& value, const char* help) {
  app_->add_option(flag, value, help)->type_name(form);
}

void Verb::add_option(const char* flag, const char* form, std::vector<std::string>& repeated,
                      const char* help) {
  app_->add_option(flag, repeated, help)->type_name(form)->allow_extra_args(false);
}

void Verb::add_operand(const char* name, std::string& value, const char* help, Need need) {
  app_->add_option(name, value, help)->required(need == Need::Required)->type_name("");
}

void Verb::add_operands(const char* name, std::vector<std::string>& values, const char* help,
                        Need need) {
  app_->add_option(name, values, help)->required(need == Need::Required)->type_name("");
}

namespace {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kBadInput = 2;

int execute(int argc, char** argv) {
  Invocation invocation;
  CLI::App app("Turns descriptions of tensor operations into tuned kernels.", "kernsmith");
  const auto fail = [&](int status, const std::string& message) {
    report_error(invocation.common, message);
    return status;
  };

  try {
    app.set_version_flag("--version", "kernsmith " KERNSMITH_VERSION);
    app.get_formatter()->column_width(28);
    app.require_subcommand(0, 1);
    add_verbs({app, invocation});

    app.parse(argc, argv);
    if (!invocation.action) throw std::invalid_argument("a subcommand is needed\n\n" + app.help());
    const bool succeeded = run_interruptibly(invocation.action);
    if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
      throw std::runtime_error(std::string("cannot write the output: ") + std::strerror(errno));
    }
    return succeeded ? kSuccess : kFailure;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    invocation.common.json = std::count(argv, argv + argc, std::string("--json")) > 0;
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

}  // namespace
}  // namespace ks::cli

int main(int argc, char** argv) { return ks::cli::execute(argc, argv); }
