// The syntax tree of a PTX module. Its string_views point into the source text.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

namespace ks::sim {

enum class Space : uint8_t { Generic, Global, Const, Shared, Local, Param, Register };

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Predicate, Ieee, Bfloat, Tf32, E4m3, E5m2 };

  Kind kind = Bits;
  uint8_t bits = 32;  // of the whole operand
  uint8_t count = 1;  // 2 for packed types such as f16x2

  bool operator==(const Type&) const = default;
  bool is_float() const { return kind >= Ieee; }
  bool is_signed() const { return kind == Signed; }
  bool is_wide() const { return bits == 64; }
  unsigned bytes() const { return bits / 8U; }
  Type element() const { return {kind, static_cast<uint8_t>(bits / count)}; }
};

inline constexpr Type kPred{Type::Predicate, 1}, kB16{Type::Bits, 16}, kB32{Type::Bits, 32},
    kB64{Type::Bits, 64}, kU32{Type::Unsigned, 32}, kS32{Type::Signed, 32}, kF16{Type::Ieee, 16},
    kBf16{Type::Bfloat, 16}, kF32{Type::Ieee, 32}, kF64{Type::Ieee, 64};

// Both take a name without its dot.
std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

namespace ptx {

struct Operand {
  enum Kind : uint8_t {
    Name,     // name + value
    Integer,  // value
    Single,   // value holds a float's bits
    Double,   // value holds a double's bits
    Address,  // [name + value], where the name may be empty, or [name, {items}]
    List,     // {items}, (items) or a|b
  };

  Kind kind = Name;
  bool negated = false;  // !predicate
  std::string_view name;
  uint64_t value = 0;
  std::vector<Operand> items;

  // The bits of a literal, as an operand of the given type.
  uint64_t bits_as(Type type) const;
};

struct Variable {
  int line = 0;
  Space space = Space::Register;
  Type type;
  std::string_view name;
  uint64_t elements = 1;   // 0 for an array declared with []
  uint64_t alignment = 1;  // in bytes
  uint64_t range = 0;      // N, when the declaration is name<N>
  std::vector<Operand> initializer;

  uint64_t bytes() const { return elements * type.bytes(); }
};

struct Instruction {
  int line = 0;
  std::optional<Operand> guard;
  std::string_view name;  // with its modifiers: "ld.global.f32"
  std::vector<Operand> operands;
};

struct Label {
  std::string_view name;
  std::vector<Operand> branch_targets;  // if it names a jump table and not a place
};

struct Scope {
  std::vector<std::variant<Instruction, Label, Variable, Scope>> statements;
};

struct Function {
  int line = 0;
  bool is_kernel = false;
  std::string_view name;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::vector<uint64_t> max_threads;       // .maxntid
  std::vector<uint64_t> required_threads;  // .reqntid
  uint64_t min_blocks = 0;                 // .minnctapersm
  uint64_t max_registers = 0;              // .maxnreg
  Scope body;
};

struct Module {
  int target = 0;             // 80 for sm_80
  bool exact_target = false;  // sm_90a runs on nothing else
  std::vector<Variable> variables;
  std::vector<Function> functions;  // those with a body
};

// Throws Error(InvalidPtx), naming the line.
Module parse(std::string_view source);

}  // namespace ptx
}  // namespace ks::sim
