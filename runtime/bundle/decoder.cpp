#include "runtime/bundle/decoder.h"

#include <fmt/core.h>

#include <stdexcept>

#include "codegen/ir/polynomial.h"

namespace ks::bundle_format {

std::int64_t Decoder::number(std::string_view what, std::int64_t least, std::int64_t most) {
  if (file_.size() - offset_ < kNumberBytes) fail(fmt::format("it ends before {}", what));
  const std::int64_t value = number_at(file_, offset_);
  if (value < least || value > most) {
    fail(fmt::format("{} is {}, outside [{}, {}]", what, value, least, most));
  }
  offset_ += kNumberBytes;
  return value;
}

int Decoder::index(std::string_view what, std::size_t entries) {
  return static_cast<int>(number(what, 0, static_cast<std::int64_t>(entries) - 1));
}

std::string_view Decoder::text(std::string_view what, std::int64_t longest) {
  const std::int64_t length = number("the length of a text", 0, longest);
  if (length > bytes_left()) fail(fmt::format("it ends within {}", what));
  offset_ += length;
  return file_.substr(offset_ - length, length);
}

std::int64_t Decoder::count(std::string_view what, std::int64_t most) {
  const std::int64_t entries = number(what, 0, most);
  spend_entries(entries);
  return entries;
}

void Decoder::spend_entries(std::int64_t entries) {
  entries_left_ -= entries;
  if (entries_left_ < 0) fail(fmt::format("its lists have more than {} entries", kMostEntries));
}

void Decoder::expect_count(std::string_view what, std::size_t entries) {
  if (const std::int64_t found = count(what); found != static_cast<std::int64_t>(entries)) {
    fail(fmt::format("{} is {}, where {} are needed", what, found, entries));
  }
}

std::vector<Expr> Decoder::sizes(std::span<const Dim> dims, std::int64_t most) {
  std::vector<Expr> list;
  for (auto left = count("the number of sizes", most); left > 0; --left) list.push_back(size(dims));
  return list;
}

// The simplifier is kept out of this: its rules change between versions, and its time has no bound.
Expr Decoder::size(std::span<const Dim> dims, int depth) {
  if (depth > kDeepestSize) fail(fmt::format("a size is nested more than {} deep", kDeepestSize));
  const std::int64_t constant = number("a constant", INT64_MIN, INT64_MAX);
  std::vector<Term> terms;
  for (auto left = count("the number of terms"); left > 0; --left) {
    Term& term = terms.emplace_back(Term{number("a coefficient", INT64_MIN, INT64_MAX)});
    for (auto factors = count("the number of factors"); factors > 0; --factors) {
      term.factors.push_back(factor(dims, depth));
    }
  }
  try {
    return Expr::sum(std::move(terms), constant);
  } catch (const std::invalid_argument& overflow) {
    fail(overflow.what());
  }
}

AtomPtr Decoder::factor(std::span<const Dim> dims, int depth) {
  const AtomKind kind = kAtomKinds[index("the kind of a factor", kAtomKinds.size())];
  Atom atom{.kind = kind, .range = {-INT64_MAX, INT64_MAX}};
  if (kind == AtomKind::Dim) {
    atom.id = index("a dim", dims.size());
    atom.range = {dims[atom.id].min, dims[atom.id].max};
  } else {
    atom.left = size(dims, depth + 1);
    atom.right = size(dims, depth + 1);
  }
  const Expr alone = polynomial::from_atom(kind, atom.id, atom.left, atom.right, atom.range);
  return alone.terms().front().factors.front();
}

void Decoder::expect_end() const {
  if (bytes_left() > 0) fail(fmt::format("{} bytes follow its end", bytes_left()));
}

void Decoder::fail(std::string_view cause) const {
  throw std::invalid_argument(fmt::format("the bundle is invalid at byte {}: {}", offset_, cause));
}

}  // namespace ks::bundle_format
