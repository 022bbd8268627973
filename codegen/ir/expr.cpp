// Variables, and the walks over an expression: substitution, evaluation and printing.

#include "codegen/ir/expr.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "codegen/ir/hash.h"
#include "codegen/ir/polynomial.h"
#include "codegen/ir/work_limit.h"

namespace ks {
namespace {

Expr apply(AtomKind kind, const Expr& left, const Expr& right) {
  switch (kind) {
    case AtomKind::FloorDiv:
      return floor_div(left, right.is_constant() ? max(right, 1) : right);
    case AtomKind::Mod:
      return mod(left, right.is_constant() ? max(right, 1) : right);
    case AtomKind::Min:
      return min(left, right);
    default:
      return max(left, right);
  }
}

Expr substitute_atom(const AtomPtr& atom, const Expr::Substitution& replace) {
  if (atom->is_variable()) {
    if (auto replacement = replace(*atom)) return *std::move(replacement);
    if (atom->kind == AtomKind::Dim || atom->left.is_constant()) return polynomial::from_atom(atom);
    return Expr::variable(atom->kind, atom->id, atom->left.substitute(replace));
  }
  const Expr left = atom->left.substitute(replace);
  const Expr right = atom->right.substitute(replace);
  if (left == atom->left && right == atom->right) return polynomial::from_atom(atom);
  return apply(atom->kind, left, right);
}

// Equal expressions of two graphs may have dims with other bounds, so this asks for the same one.
bool is_identical(const Expr& a, const Expr& b) {
  return a.constant() == b.constant() && a.terms().data() == b.terms().data();
}

template <class ValueOf>
std::int64_t evaluate_with(const Expr& e, const ValueOf& value_of) {
  const auto evaluate_atom = [&](const Atom& atom) -> std::int64_t {
    if (atom.is_variable()) return value_of(atom);
    const std::int64_t left = evaluate_with(atom.left, value_of);
    const std::int64_t right = evaluate_with(atom.right, value_of);
    switch (atom.kind) {
      case AtomKind::FloorDiv:
        return polynomial::floor_quotient(left, std::max<std::int64_t>(right, 1));
      case AtomKind::Mod:
        return polynomial::floor_remainder(left, std::max<std::int64_t>(right, 1));
      case AtomKind::Min:
        return std::min(left, right);
      default:
        return std::max(left, right);
    }
  };
  std::int64_t total = e.constant();
  for (const Term& term : e.terms()) {
    std::int64_t product = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      product = polynomial::checked_multiply(product, evaluate_atom(*atom));
    }
    total = polynomial::checked_add(total, product);
  }
  return total;
}

std::string atom_text(const Atom& atom, std::span<const std::string> dim_names) {
  if (atom.kind == AtomKind::Dim && !dim_names.empty()) return dim_names[atom.id];
  if (atom.is_variable()) return fmt::format("{}{}", "daxil"[static_cast<int>(atom.kind)], atom.id);
  const auto operand = [&](const Expr& e) {
    const std::string text = e.to_string(dim_names);
    return e.is_constant() || e.as_atom() != nullptr ? text : "(" + text + ")";
  };
  if (atom.kind == AtomKind::FloorDiv || atom.kind == AtomKind::Mod) {
    return fmt::format("({} {} {})", operand(atom.left), atom.kind == AtomKind::Mod ? "%" : "//",
                       operand(atom.right));
  }
  return fmt::format("{}({}, {})", atom.kind == AtomKind::Min ? "min" : "max",
                     atom.left.to_string(dim_names), atom.right.to_string(dim_names));
}

}  // namespace

Expr Expr::dim(int id, Range bounds) {
  return polynomial::from_atom(AtomKind::Dim, id, 0, 0, bounds);
}

Expr Expr::variable(AtomKind kind, int id, const Expr& extent) {
  const std::int64_t most = extent.range().max;
  if (most <= 1) return 0;
  // A graph's thousands of nodes have only a few distinct axes.
  thread_local std::array<Expr, 256> recent;
  Expr& entry = recent[mix(mix(extent.hash(), id), static_cast<int>(kind)) % recent.size()];
  const Atom* const known = entry.as_atom();
  if (known == nullptr || known->kind != kind || known->id != id ||
      !is_identical(known->left, extent))
    entry = polynomial::from_atom(kind, id, extent, 0, {0, most - 1});
  return entry;
}

const Atom* Expr::as_atom() const {
  const auto all = terms();
  const bool alone =
      constant_ == 0 && all.size() == 1 && all[0].coefficient == 1 && all[0].factors.size() == 1;
  return alone ? all[0].factors[0].get() : nullptr;
}

Expr Expr::substitute(const Substitution& replace) const {
  Expr total = constant_;
  for (const Term& term : terms()) {
    Expr product = term.coefficient;
    for (const AtomPtr& atom : term.factors) product = product * substitute_atom(atom, replace);
    total = total + product;
  }
  return total;
}

void Expr::for_each_variable(const std::function<void(const Atom&)>& visit) const {
  for (const Term& term : terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->is_variable()) {
        visit(*atom);
      } else {
        atom->left.for_each_variable(visit);
        atom->right.for_each_variable(visit);
      }
    }
  }
}

std::int64_t Expr::evaluate(const std::function<std::int64_t(const Atom&)>& value_of) const {
  return evaluate_with(*this, value_of);
}

std::int64_t Expr::evaluate(std::span<const std::int64_t> dims) const {
  if (!is_size()) throw std::logic_error("evaluating an index as a size: " + to_string());
  return evaluate_with(*this, [dims](const Atom& dim) { return dims[dim.id]; });
}

std::string Expr::to_string(std::span<const std::string> dim_names) const {
  std::string text;
  const auto append = [&](std::int64_t coefficient, const std::string& product) {
    const bool negative = coefficient < 0;
    if (!text.empty()) text += negative ? " - " : " + ";
    if (text.empty() && negative) text += '-';
    const std::string digits = std::to_string(coefficient).substr(negative ? 1 : 0);
    if (product.empty() || digits != "1") text += product.empty() ? digits : digits + "*";
    text += product;
  };
  for (const Term& term : terms()) {
    std::string product;
    for (const AtomPtr& atom : term.factors) {
      const std::string factor = atom_text(*atom, dim_names);
      WorkLimit::spend(1 + factor.size() / 4);
      product += (product.empty() ? "" : "*") + factor;
    }
    append(term.coefficient, product);
  }
  if (constant_ != 0 || text.empty()) append(constant_, "");
  return text;
}

}  // namespace ks
