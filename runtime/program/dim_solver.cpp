#include "runtime/program/dim_solver.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <stdexcept>

#include "runtime/program/interval.h"

namespace ks {
namespace {

// How many intervals one search may test. A monotonic size needs two for each bit of the dim.
constexpr int kSearchBudget = 4096;

bool is_settled(const Range& range) { return range.min == range.max; }

std::set<int> dims_in(const Expr& size) {
  std::set<int> dims;
  size.for_each_variable([&](const Atom& atom) { dims.insert(atom.id); });
  return dims;
}

// Finds by bisection the least or greatest value of one dim at which a size could have a value.
class Search {
 public:
  Search(const Expr& size, std::int64_t value, std::vector<Range> ranges, int dim)
      : size_(size), value_(value), ranges_(std::move(ranges)), dim_(dim) {}

  std::optional<std::int64_t> find(Range within, bool least) {
    ranges_[dim_] = within;
    const Range reach = range_of(size_, ranges_);
    if (value_ < reach.min || value_ > reach.max) return std::nullopt;
    if (is_settled(within) || --budget_ < 0) return least ? within.min : within.max;
    const std::int64_t middle = within.min + (within.max - within.min) / 2;
    const Range low{within.min, middle};
    const Range high{middle + 1, within.max};
    const std::optional<std::int64_t> found = find(least ? low : high, least);
    return found ? found : find(least ? high : low, least);
  }

 private:
  const Expr& size_;
  std::int64_t value_;
  std::vector<Range> ranges_;
  int dim_;
  int budget_ = kSearchBudget;
};

// The part of a dim's range in which size == value may hold, if there is one.
std::optional<Range> solutions(const Expr& size, std::int64_t value,
                               const std::vector<Range>& ranges, int dim) {
  const Range& range = ranges[dim];
  if (const Atom* atom = size.as_atom(); atom && atom->kind == AtomKind::Dim) {
    if (value < range.min || value > range.max) return std::nullopt;
    return Range{value, value};
  }
  Search search(size, value, ranges, dim);
  const std::optional<std::int64_t> least = search.find(range, true);
  if (!least) return std::nullopt;
  return Range{*least, search.find({*least, range.max}, false).value_or(*least)};
}

}  // namespace

void DimSolver::equate(const Expr& size, std::int64_t value, std::string place) {
  equations_.push_back({.size = size, .value = value, .place = std::move(place)});
}

bool DimSolver::is_known(const Expr& size, std::int64_t value) const {
  if (size.is_constant()) return size.constant() == value;
  return std::ranges::any_of(equations_, [&](const Equation& known) {
    return known.value == value && known.size == size;
  });
}

void DimSolver::set(std::string_view dim, std::int64_t value) {
  const auto found = std::ranges::find(dims_, dim, &Dim::name);
  if (found == dims_.end()) {
    std::string known;
    for (const Dim& other : dims_) known += fmt::format(" '{}'", other.name);
    throw std::invalid_argument(fmt::format("there is no dim '{}'. The descriptor has{}", dim,
                                            known.empty() ? " none" : known));
  }
  // Checked here because Expr makes a constant of a dim with only one value.
  if (value < found->min || value > found->max) {
    throw std::invalid_argument(fmt::format("dim '{}' is {}, outside its bounds [{}, {}]", dim,
                                            value, found->min, found->max));
  }
  equate(Expr::dim(found - dims_.begin(), {found->min, found->max}), value,
         fmt::format("the value given for '{}'", dim));
}

void DimSolver::leave_free(const Expr& size) {
  size.for_each_variable([&](const Atom& atom) { free_.push_back(atom.id); });
}

DimValues DimSolver::solve() const { return solve(false); }

DimValues DimSolver::solve_or_opt() const { return solve(true); }

DimValues DimSolver::solve(bool all_free) const {
  std::vector<Range> ranges;
  for (const Dim& dim : dims_) ranges.push_back({dim.min, dim.max});
  if (const Equation* broken = narrow(ranges)) reject(*broken, ranges);

  DimValues values;
  for (int id = 0; id < std::ssize(dims_); ++id) {
    const Range range = ranges[id];
    if (!is_settled(range)) {
      if (!all_free && std::ranges::count(free_, id) == 0) {
        throw std::invalid_argument(fmt::format(
            "the tensors do not settle dim '{}', which could be from {} to {}: give its value",
            dims_[id].name, range.min, range.max));
      }
      std::vector<Range> trial = ranges;
      const std::int64_t nearest = std::clamp(dims_[id].opt, range.min, range.max);
      trial[id] = {nearest, nearest};
      // A range has gaps where a product of dims is known, but its ends are not in one.
      if (narrow(trial)) {
        trial = ranges;
        trial[id].max = range.min;
        if (const Equation* broken = narrow(trial)) reject(*broken, trial);
      }
      ranges = std::move(trial);
    }
    values.push_back(ranges[id].min);
  }
  return values;
}

const DimSolver::Equation* DimSolver::narrow(std::vector<Range>& ranges) const {
  // Each useful round settles a dim. The limit stops those that only nibble at a range.
  bool changed = true;
  for (std::size_t round = 0; changed && round < dims_.size() + 16; ++round) {
    changed = false;
    for (const Equation& equation : equations_) {
      if (equation.size.is_constant() && equation.size.constant() != equation.value) {
        return &equation;
      }
      for (const int dim : dims_in(equation.size)) {
        const std::optional<Range> left = solutions(equation.size, equation.value, ranges, dim);
        if (!left) return &equation;
        changed |= *left != ranges[dim];
        ranges[dim] = *left;
      }
    }
  }
  // The last round may have settled a dim that an earlier equation has not seen.
  const auto broken = std::ranges::find_if(equations_, [&](const Equation& equation) {
    const Range reach = range_of(equation.size, ranges);
    return equation.value < reach.min || equation.value > reach.max;
  });
  return broken == equations_.end() ? nullptr : &*broken;
}

void DimSolver::reject(const Equation& equation, const std::vector<Range>& ranges) const {
  std::vector<std::string> names;
  for (const Dim& dim : dims_) names.push_back(dim.name);
  std::string message = fmt::format("{} is {}, but must be {}", equation.place, equation.value,
                                    equation.size.to_string(names));
  const char* joiner = ", where";
  for (const int id : dims_in(equation.size)) {
    const Dim& dim = dims_[id];
    message += fmt::format("{} dim '{}' has bounds [{}, {}]", joiner, dim.name, dim.min, dim.max);
    joiner = ", and";
    const auto witness = std::ranges::find_if(equations_, [&](const Equation& other) {
      return &other != &equation && dims_in(other.size).contains(id);
    });
    if (is_settled(ranges[id]) && witness != equations_.end()) {
      message += fmt::format(" and is {} by {}", ranges[id].min, witness->place);
    }
  }
  throw std::invalid_argument(message);
}

}  // namespace ks
