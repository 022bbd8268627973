#include "cli/text/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "runtime/support/system.h"

namespace ks::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool takes_styles(std::FILE* stream) {
  const char* refusal = std::getenv("NO_COLOR");
  return is_terminal(fileno(stream)) && !(refusal && *refusal);
}

std::string escape(std::string_view text, std::string_view kept = "\n\t") {
  std::string escaped;
  for (const unsigned char c : text) {
    if ((c < ' ' && kept.find(static_cast<char>(c)) == std::string_view::npos) || c == 0x7f) {
      escaped += fmt::format("\\x{:02x}", c);
    } else {
      escaped += static_cast<char>(c);
    }
  }
  return escaped;
}

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }  // In UTF-8.

std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, starts_character);
}

std::string_view clip(std::string_view text, std::size_t width) {
  for (std::size_t end = 0; end < text.size(); ++end) {
    if (starts_character(text[end]) && width-- == 0) return text.substr(0, end);
  }
  return text;
}

}  // namespace

void print_line(std::string_view text, Style style, std::FILE* stream) {
  constexpr std::array kCodes = {0, 1, 2, 32, 31};
  std::string line = escape(text);
  if (style != Style::Plain && takes_styles(stream)) {
    line = fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<int>(style)], line);
  }
  if (stream != stdout) std::fflush(stdout);  // Keeps the order where both go to one place.
  std::fputs((line + '\n').c_str(), stream);
}

void Table::add(std::vector<std::string> cells, Style style) {
  for (std::string& cell : cells) cell = escape(cell, "");
  rows_.push_back({std::move(cells), style});
}

void Table::print() const {
  std::vector<std::size_t> widths(alignment_.size());
  for (const Row& row : rows_) {
    for (std::size_t k = 0; k < row.cells.size(); ++k) {
      widths.at(k) = std::max(widths.at(k), width_of(row.cells[k]));
    }
  }
  for (const Row& row : rows_) {
    std::string line;
    for (std::size_t k = 0; k < row.cells.size(); ++k) {
      if (widths[k] == 0) continue;
      const std::string padding(widths[k] - width_of(row.cells[k]), ' ');
      line += "  " + (alignment_[k] == '>' ? padding + row.cells[k] : row.cells[k] + padding);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    print_line(line, row.style);
  }
}

ProgressBar::ProgressBar() : visible_(is_terminal(STDERR_FILENO)) {}

ProgressBar::~ProgressBar() {
  if (visible_) std::fwrite(kEraseLine.data(), 1, kEraseLine.size(), stderr);
}

void ProgressBar::show(double fraction, std::string_view status) const {
  if (!visible_) return;
  constexpr int kCells = 20;
  std::string line = "  ";
  for (int cell = 1; cell <= kCells; ++cell) line += cell <= fraction * kCells ? "█" : "░";
  line += fmt::format(" {:3.0f}%  {}", fraction * 100, escape(status, ""));

  // A line that wrapped could not be erased.
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  fmt::print(stderr, "{}{}", kEraseLine, clip(line, (window.ws_col > 0 ? window.ws_col : 80) - 1));
}

}  // namespace ks::cli
