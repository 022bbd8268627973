#include "sim/ptx/source_lines.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

namespace ks::sim::ptx {
namespace {

using SourcePlace = std::array<int, 3>;  // A file's number, a line and a column.

int take_int(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  int number = 0;
  text.remove_prefix(std::from_chars(text.begin(), text.end(), number).ptr - text.begin());
  return number;
}

SourcePlace place_at(std::string_view text) {
  return {take_int(text), take_int(text), take_int(text)};
}

// Empty if it is not known.
std::string describe_line(std::string_view ptx, int wanted) {
  constexpr std::string_view kInlined = "inlined_at";
  std::map<int, std::string_view> files;
  std::map<SourcePlace, SourcePlace> outermost;  // Where the code at a place was last inlined.
  SourcePlace place{};
  for (int number = 1; !ptx.empty(); ++number) {
    std::string_view line = ptx.substr(0, ptx.find('\n'));
    ptx.remove_prefix(std::min(line.size() + 1, ptx.size()));
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    if (line.starts_with(".file")) {
      line.remove_prefix(5);
      const int file = take_int(line);
      line.remove_prefix(std::min(line.find('"'), line.size() - 1) + 1);
      files[file] = line.substr(0, line.find('"'));
    } else if (number < wanted && (line.starts_with(".loc\t") || line.starts_with(".loc "))) {
      const SourcePlace next = place_at(line.substr(4));
      if (next[1] == 0) continue;  // The compiler's own code.
      place = next;
      const std::size_t inlined = line.find(kInlined);
      const SourcePlace caller =
          inlined == line.npos ? place : place_at(line.substr(inlined + kInlined.size()));
      outermost[place] = caller != place && outermost.contains(caller) ? outermost[caller] : caller;
    }
  }
  if (!files.contains(place[0])) return "";
  const auto name = [&](const SourcePlace& of) {
    return std::string(files[of[0]]) + ":" + std::to_string(of[1]);
  };
  const std::string inner = name(place), outer = name(outermost[place]);
  return inner == outer ? inner : outer + ", in " + inner;
}

}  // namespace

std::string with_source_lines(std::string_view ptx, std::string_view message) {
  constexpr std::string_view kMark = "PTX line ";
  std::string result;
  for (std::size_t at = 0; (at = message.find(kMark)) != message.npos;) {
    result += message.substr(0, at);
    message.remove_prefix(at + kMark.size());
    const int line = take_int(message);
    const std::string mention = std::string(kMark) + std::to_string(line);
    const std::string place = describe_line(ptx, line);
    result += place.empty() ? mention : place + " (" + mention + ")";
  }
  return result += message;
}

}  // namespace ks::sim::ptx
