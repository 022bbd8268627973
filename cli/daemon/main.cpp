// kernsmithd does the tuning jobs that programs leave in the store (docs/daemon.md).

#include <fmt/core.h>
#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <optional>
#include <tuple>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/arguments.h"
#include "runtime/support/log.h"
#include "runtime/support/system.h"
#include "tuner/daemon/daemon.h"
#include "tuner/queue/stopping.h"

namespace ks::cli {
namespace {

constexpr int kNiceness = 10;

constexpr const char* kHelp = R"(Tunes the kernels that programs have run untuned.
Usage: kernsmithd [OPTIONS]

Options:
  --db PATH           The store (default: $KERNSMITH_DB, else in ~/.cache)
  --device DEVICE     Tune only on this one; may be repeated (default: all)
  --budget TIME       The time for each job (default: 10s)
  --patience TIME     How long a job may wait for a busy device, or 0 (default: 20s)
  --socket PATH       The API's Unix socket (default: the store's path and ".sock")
  --listen HOST:PORT  Also serve TCP, to those who have the token in $KERNSMITH_TOKEN
  --accept-source     Let them send kernels of their own, and so run any code here
  --version
  --help)";

constexpr std::array<option, 10> kOptions = {{{"db", required_argument, nullptr, 'f'},
                                              {"device", required_argument, nullptr, 'd'},
                                              {"budget", required_argument, nullptr, 'b'},
                                              {"patience", required_argument, nullptr, 'p'},
                                              {"socket", required_argument, nullptr, 's'},
                                              {"listen", required_argument, nullptr, 'l'},
                                              {"accept-source", no_argument, nullptr, 'a'},
                                              {"version", no_argument, nullptr, 'v'},
                                              {"help", no_argument, nullptr, 'h'},
                                              {}}};

// Nothing if the command line asks only for text, which has been printed.
std::optional<DaemonOptions> read_options(int argc, char** argv) {
  DaemonOptions options;
  for (int letter = 0; (letter = getopt_long(argc, argv, ":h", kOptions.data(), nullptr)) != -1;) {
    const std::string value = optarg ? optarg : "";
    const auto seconds = [&] { return parse_seconds(value); };
    // clang-format off
    switch (letter) {
      case 'f': options.store = value; break;
      case 'd': options.devices.push_back(value); break;
      case 'b': options.budget_seconds = at_place("--budget", seconds); break;
      case 'p': options.patience_seconds = value == "0" ? 0 : at_place("--patience", seconds); break;
      case 's': options.socket = value; break;
      case 'l': options.tcp_address = value; break;
      case 'a': options.accepts_source = true; break;
      case 'v': print_line("kernsmithd " KERNSMITH_VERSION); return std::nullopt;
      case 'h': print_line(kHelp); return std::nullopt;
      case ':': throw std::invalid_argument(fmt::format("{} needs a value", argv[optind - 1]));
      default:  throw std::invalid_argument(fmt::format("unknown option {}", argv[optind - 1]));
    }
    // clang-format on
  }
  if (optind < argc) throw std::invalid_argument(fmt::format("unexpected '{}'", argv[optind]));
  return options;
}

// One line for each event, whatever the descriptors' names and the compilers' messages hold.
void log_line(std::string_view event) {
  std::string line(event);
  std::ranges::replace(line, '\n', ' ');
  static const bool kHasJournal = !environment("JOURNAL_STREAM").empty();  // It adds the time.
  std::array<char, 32> stamp{};
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  if (!kHasJournal) std::strftime(stamp.data(), stamp.size(), "%FT%TZ ", gmtime_r(&now, &parts));

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  print_line(stamp.data() + line, Style::Plain, stderr);
}

void run_with(DaemonOptions options) {
  options.token = environment("KERNSMITH_TOKEN");
  unsetenv("KERNSMITH_TOKEN");  // Compilers and workers have no need of it.
  options.log = log_line;
  set_warning_handler(
      [](std::string_view message) { log_line(fmt::format("warning: {}", message)); });
  std::signal(SIGPIPE, SIG_IGN);  // The log's reader may go away.
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on files' sizes is then a fault like a full disk.
  std::ignore = nice(kNiceness);  // Before any thread starts, so that all inherit it.
  const StopSignals signals;
  run_daemon(options, signals.token());
}

}  // namespace
}  // namespace ks::cli

int main(int argc, char** argv) {
  using namespace ks::cli;
  const auto fail = [](int status, const std::string& message) {
    print_line("kernsmithd: " + message, Style::Plain, stderr);
    return status;
  };
  try {
    if (auto options = read_options(argc, argv)) run_with(std::move(*options));
    return 0;
  } catch (const std::invalid_argument& error) {
    return fail(2, fmt::format("{} (see --help)", error.what()));
  } catch (const std::exception& error) {
    return fail(1, error.what());
  }
}
