#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "sim/isa/builder.h"
#include "sim/isa/lanewise.h"

namespace ks::sim {

enum class Rounding : uint8_t { Nearest, Zero, Down, Up, Away };

class Decoder;

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
  InstructionClass instruction_class;
  int since_sm = 0;
};

// The instruction set, by family. Floating-point instructions are tried first where an
// instruction has a floating-point type, since they share names with integer ones.
std::span<const Opcode> integer_opcodes(), bit_opcodes(), compare_opcodes(), float_opcodes(),
    convert_opcodes(), memory_opcodes(), atomic_opcodes(), async_copy_opcodes(),
    collective_opcodes(), matrix_opcodes(), video_opcodes(), control_opcodes(), mbarrier_opcodes(),
    tensor_map_opcodes(), warpgroup_opcodes();

struct Address {
  Space space;
  Value base;
  uint64_t offset;
};

// Lowers one PTX instruction to steps. An opcode's function takes the modifiers and operands that
// it understands; any that are left over are an error, so nothing is silently ignored.
class Decoder {
 public:
  using Operand = ptx::Operand;

  Decoder(Builder& builder, const ptx::Instruction& instruction);
  void decode();

  Builder& builder() { return builder_; }
  std::string_view opcode() const { return opcode_; }
  void set_class(InstructionClass instruction_class) { class_ = instruction_class; }
  [[noreturn]] void reject(Message cause) const;
  void expect(bool condition, std::string_view what) const;
  void require_sm(int sm) const;
  void require_exact_sm(int sm) const;  // or a later one, with its suffix `a`

  // Modifiers. `take_any` returns the position of the one that it found among `names`, or -1.
  bool take(std::string_view name);
  int take_any(std::initializer_list<std::string_view> names);
  int take_one(std::initializer_list<std::string_view> names);
  void ignore(std::initializer_list<std::string_view> hints);
  bool has_modifier(std::string_view name) const;
  bool has_type() const;
  Type take_type();
  Type take_integer_type();
  Space take_space();
  std::optional<Rounding> take_rounding();

  // Operands.
  size_t operand_count() const { return instruction_.operands.size(); }
  const Operand& operand(size_t i);
  // The items of a vector operand; a scalar is its own only item.
  std::span<const Operand> items(size_t i);
  uint64_t immediate(size_t i);
  Value read(const Operand& operand, Type type);
  Value read(size_t i, Type type) { return read(operand(i), type); }
  // As `read`, with a narrow integer extended to 32 bits.
  Value read_extended(size_t i, Type type) { return extend(read(i, type), type); }
  // In a tensor, it has `rank` coordinates, which are the operand's items.
  Address address(size_t i, Space space, size_t rank = 0);
  // Its base plus its offset. A parameter's comes as a generic address.
  Value sum_of(const Address& address);
  Value destination(const Operand& operand, Type type);
  // Stores a value, which must not be used afterwards.
  void write(const Operand& operand, Value value, Type type);
  void write(size_t i, Value value, Type type) { write(operand(i), value, type); }
  // Fills the high row of a register that is wider than the `type` just put in it.
  void extend_in_place(Value destination, Type type);

  // Steps.
  Value constant(uint64_t bits);
  Value extend(Value value, Type type);
  Value widen(Value value, Type type);
  Value apply(const Op& op, std::initializer_list<Value> arguments,
              Rounding rounding = Rounding::Nearest);
  // The reference is valid until the next step is emitted.
  Step& emit(Handler run, const std::vector<Row>& results, const std::vector<Row>& sources);
  // As `emit`, with the address as the first two sources.
  Step& emit_access(Handler run, const Address& address, uint32_t bytes,
                    const std::vector<Row>& results, std::vector<Row> sources);

 private:
  const Opcode& find_opcode() const;
  Value read_special(std::string_view name);
  Value address_of(const Symbol& variable, uint64_t offset);

  Builder& builder_;
  const ptx::Instruction& instruction_;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
  size_t operands_used_ = 0;
  size_t first_step_;
  InstructionClass class_ = kUncounted;
  Row guard_ = kZeroRow;
  LaneMask guard_flip_ = kAllLanes;
};

}  // namespace ks::sim
