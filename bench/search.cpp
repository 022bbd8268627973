// Replays the tuner's search on a space that was measured in full. The file has an integer column
// for each parameter and then `time_ms`, which is empty where the config failed.

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/search/search.h"

namespace {

struct MeasuredSpace {
  std::vector<ks::Config> configs;
  std::vector<std::optional<double>> milliseconds;
};

template <typename Number>
Number parse(std::string_view text, std::string_view place) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || stop != text.data() + text.size() || !std::isfinite(number)) {
    throw std::invalid_argument(fmt::format("{}: '{}' is not a valid number", place, text));
  }
  return number;
}

std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells(1);
  for (const char c : line) {
    if (c == ',') {
      cells.emplace_back();
    } else if (c != '\r') {
      cells.back() += c;
    }
  }
  return cells;
}

MeasuredSpace read_space(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) throw std::invalid_argument("cannot read " + path);
  const std::vector<std::string> names = cells_of(line);
  if (names.back() != "time_ms") {
    throw std::invalid_argument(path + ":1: the last column must be time_ms");
  }

  MeasuredSpace space;
  for (int number = 2; std::getline(file, line); ++number) {
    if (line.empty()) continue;
    const std::string place = fmt::format("{}:{}", path, number);
    const std::vector<std::string> cells = cells_of(line);
    if (cells.size() != names.size()) {
      throw std::invalid_argument(fmt::format("{}: expected {} columns", place, names.size()));
    }
    ks::Config& config = space.configs.emplace_back();
    for (std::size_t i = 0; i + 1 < cells.size(); ++i) {
      config[names[i]] = parse<std::int64_t>(cells[i], place);
    }
    space.milliseconds.emplace_back();
    if (!cells.back().empty()) space.milliseconds.back() = parse<double>(cells.back(), place);
  }
  if (space.configs.empty()) throw std::invalid_argument(path + " has no configs");
  return space;
}

double replay(const MeasuredSpace& space, unsigned evaluations, std::uint64_t seed) {
  ks::Search search(space.configs, seed);
  std::optional<double> best;
  for (unsigned evaluation = 1; evaluation <= evaluations; ++evaluation) {
    const std::optional<int> candidate = search.ask();
    if (!candidate) break;
    const std::optional<double> time = space.milliseconds[*candidate];
    search.tell(*candidate, time);
    if (!time || (best && *best <= *time)) continue;
    best = time;
    fmt::print("{:4}  {:>10} ms  {}\n", evaluation, *time,
               ks::to_string(space.configs[*candidate]));
  }
  if (!best) throw std::runtime_error("no config that was tried has a time");
  return *best;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 4) throw std::invalid_argument("usage: bench_search FILE.csv EVALUATIONS SEED");
    const auto evaluations = parse<unsigned>(argv[2], "EVALUATIONS");
    const auto seed = parse<std::uint64_t>(argv[3], "SEED");
    fmt::print("{}\n", replay(read_space(argv[1]), evaluations, seed));
    return 0;
  } catch (const std::invalid_argument& error) {
    fmt::print(stderr, "bench_search: {}\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench_search: {}\n", error.what());
    return 1;
  }
}
