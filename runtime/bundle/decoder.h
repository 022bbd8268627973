#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/bundle/format.h"

namespace ks::bundle_format {

// Takes the format's values from a file's body, one after another. `what` names a value in the
// std::invalid_argument that is thrown if it is out of range.
class Decoder {
 public:
  explicit Decoder(std::string_view file) : file_(file) {}

  std::int64_t number(std::string_view what, std::int64_t least, std::int64_t most);
  bool flag(std::string_view what) { return number(what, 0, 1) != 0; }
  int index(std::string_view what, std::size_t entries);
  std::string_view text(std::string_view what, std::int64_t longest = kMostBytes);

  // How many entries follow.
  std::int64_t count(std::string_view what, std::int64_t most = kMostEntries);
  void expect_count(std::string_view what, std::size_t entries);
  void spend_entries(std::int64_t entries);  // For a list that the file only implies.

  Expr size(std::span<const Dim> dims) { return size(dims, 0); }
  std::vector<Expr> sizes(std::span<const Dim> dims, std::int64_t most = kMostEntries);

  bool is_at_end() const { return bytes_left() == 0; }
  void expect_end() const;
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  std::int64_t bytes_left() const { return static_cast<std::int64_t>(file_.size() - offset_); }
  Expr size(std::span<const Dim> dims, int depth);
  AtomPtr factor(std::span<const Dim> dims, int depth);

  std::string_view file_;
  std::size_t offset_ = kHeaderBytes;
  std::int64_t entries_left_ = kMostEntries;
};

}  // namespace ks::bundle_format
