#pragma once

// What the command shows to people. Control characters in names and messages are escaped, so a
// file's contents cannot steer the terminal.

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace ks::cli {

enum class Style : std::uint8_t { Plain, Bold, Faint, Good, Bad };

// Styles show only on a terminal, and not under NO_COLOR.
void print_line(std::string_view text = "", Style style = Style::Plain, std::FILE* stream = stdout);

// Indented rows in aligned columns.
class Table {
 public:
  // `alignment` has a '<' or a '>' for each column.
  explicit Table(std::string_view alignment) : alignment_(alignment) {}

  void add(std::vector<std::string> cells, Style style = Style::Plain);
  void print() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    Style style;
  };
  std::string alignment_;
  std::vector<Row> rows_;
};

// One line that is redrawn on standard error, if that is a terminal, and erased at the end.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(double fraction, std::string_view status) const;

 private:
  bool visible_;
};

}  // namespace ks::cli
