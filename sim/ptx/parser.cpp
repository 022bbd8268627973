#include <algorithm>
#include <bit>
#include <charconv>

#include "sim/ptx/lexer.h"
#include "sim/ptx/syntax.h"

namespace ks::sim::ptx {
namespace {

constexpr int kMaxNesting = 200;
constexpr uint64_t kMaxElements = uint64_t{1} << 32;

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(source) {}

  Module module() {
    Module result;
    if (in_.peek() != ".version") in_.reject({"PTX must begin with .version"});
    while (!in_.peek().empty()) {
      if (skip_annotation() || in_.accept(".visible") || in_.accept(".extern") ||
          in_.accept(".weak") || in_.accept(".common")) {
        continue;
      }
      if (in_.accept(".version")) {
        in_.take();
      } else if (in_.accept(".target")) {
        target(result);
      } else if (in_.accept(".address_size")) {
        in_.expect("64");
      } else if (in_.peek() == ".entry" || in_.peek() == ".func") {
        function(result);
      } else {
        for (Variable& variable : declaration()) result.variables.push_back(std::move(variable));
      }
    }
    if (result.target == 0) in_.reject({"the module has no .target"});
    return result;
  }

 private:
  // Debug information and optimiser hints have no effect on what a kernel computes.
  bool skip_annotation() {
    if (in_.peek() == ".loc" || in_.peek() == ".file") {
      in_.skip_line();
    } else if (in_.accept(".pragma")) {
      in_.skip_past(";");
    } else if (in_.accept(".section")) {
      in_.skip_past("}");
    } else {
      return false;
    }
    return true;
  }

  void target(Module& result) {
    const std::string_view name = in_.take_name();
    if (!name.starts_with("sm_")) in_.reject({"unknown target '", name, "'"});
    std::from_chars(name.begin() + 3, name.end(), result.target);
    result.exact_target = name.ends_with('a');
    while (in_.accept(",")) in_.take_name();
  }

  void function(Module& result) {
    Function f{.line = in_.line(), .is_kernel = in_.take() == ".entry"};
    if (!f.is_kernel) f.results = parameters();
    f.name = in_.take_name();
    f.parameters = parameters();
    while (in_.peek().starts_with('.')) {
      if (in_.accept(".maxntid")) {
        f.max_threads = integers();
      } else if (in_.accept(".reqntid")) {
        f.required_threads = integers();
      } else if (in_.accept(".minnctapersm")) {
        f.min_blocks = integer();
      } else if (in_.accept(".maxnreg")) {
        f.max_registers = integer();
      } else if (!in_.accept(".noreturn") && !skip_annotation()) {
        in_.reject({"unsupported directive '", in_.peek(), "'"});
      }
    }
    if (in_.accept(";")) return;
    f.body = scope(0);
    result.functions.push_back(std::move(f));
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> list;
    if (!in_.accept("(") || in_.accept(")")) return list;
    do {
      list.push_back(declarator(attributes()));
    } while (in_.accept(","));
    in_.expect(")");
    return list;
  }

  std::vector<Variable> declaration() {
    const Variable common = attributes();
    std::vector<Variable> list;
    do {
      list.push_back(declarator(common));
    } while (in_.accept(","));
    in_.expect(";");
    return list;
  }

  std::string_view directive() const {
    return in_.peek().starts_with('.') ? in_.peek().substr(1) : std::string_view();
  }

  Variable attributes() {
    const std::optional<Space> space = space_named(directive());
    if (!space) in_.reject({"unexpected '", in_.peek(), "'"});
    Variable variable{.line = in_.line(), .space = *space};
    in_.take();
    bool describes_pointee = false;
    while (!directive().empty()) {
      const std::string_view word = in_.take().substr(1);
      if (const std::optional<Type> type = type_named(word)) {
        variable.type = *type;
      } else if (word == "align") {
        const uint64_t alignment = integer();
        if (!std::has_single_bit(alignment)) in_.reject({"an alignment must be a power of two"});
        if (!describes_pointee) variable.alignment = alignment;
      } else if (word == "ptr") {
        describes_pointee = true;
      } else if (!describes_pointee || !space_named(word)) {
        in_.reject({"unsupported attribute '.", word, "'"});
      }
    }
    variable.alignment = std::max<uint64_t>(variable.alignment, variable.type.bytes());
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = in_.take_name();
    if (in_.accept("<")) {
      variable.range = integer();
      in_.expect(">");
    }
    while (in_.accept("[")) {
      const uint64_t extent = in_.at_number() ? integer() : 0;
      variable.elements *= std::min(extent, kMaxElements - 1);
      if (std::max(extent, variable.elements) >= kMaxElements) in_.reject({"array is too large"});
      in_.expect("]");
    }
    if (in_.accept("=")) flatten(operand(0), variable.initializer);
    if (variable.elements == 0) variable.elements = variable.initializer.size();
    if (variable.initializer.size() > variable.elements) in_.reject({"too many initial values"});
    return variable;
  }

  static void flatten(const Operand& value, std::vector<Operand>& out) {
    if (value.kind != Operand::List) out.push_back(value);
    for (const Operand& item : value.items) flatten(item, out);
  }

  Scope scope(int depth) {
    if (depth > kMaxNesting) in_.reject({"scopes are nested too deeply"});
    Scope result;
    in_.expect("{");
    while (!in_.accept("}")) {
      if (skip_annotation() || in_.accept(";")) continue;
      if (in_.peek() == "{") {
        result.statements.emplace_back(scope(depth + 1));
      } else if (!directive().empty()) {
        for (Variable& v : declaration()) result.statements.emplace_back(std::move(v));
      } else {
        label_or_instruction(result);
      }
    }
    return result;
  }

  void label_or_instruction(Scope& into) {
    Instruction instruction{.line = in_.line()};
    if (in_.accept("@")) instruction.guard = operand(0);
    instruction.name = in_.take_name();
    if (in_.accept(":")) {
      Label label{instruction.name};
      if (in_.peek() == ".callprototype") in_.reject({"function pointers are not supported"});
      if (in_.accept(".branchtargets")) label.branch_targets = operands(";", 0);
      into.statements.emplace_back(std::move(label));
      return;
    }
    instruction.operands = operands(";", 0);
    into.statements.emplace_back(std::move(instruction));
  }

  std::vector<Operand> operands(std::string_view close, int depth) {
    if (depth > kMaxNesting) in_.reject({"operands are nested too deeply"});
    std::vector<Operand> list;
    if (in_.accept(close)) return list;
    do {
      list.push_back(operand(depth));
      if (in_.accept("|")) {
        list.back() = Operand{.kind = Operand::List, .items = {list.back(), operand(depth)}};
      }
    } while (in_.accept(","));
    in_.expect(close);
    return list;
  }

  Operand operand(int depth) {
    if (in_.accept("{")) return {.kind = Operand::List, .items = operands("}", depth + 1)};
    if (in_.accept("(")) return {.kind = Operand::List, .items = operands(")", depth + 1)};
    if (in_.at_number() || in_.peek() == "-") return number();
    Operand result;
    if (in_.accept("[")) {
      result.kind = Operand::Address;
      if (in_.at_name()) result.name = in_.take();
      result.value = result.name.empty() ? integer() : offset();
      if (in_.accept(",")) {
        in_.expect("{");
        result.items = operands("}", depth + 1);
      }
      in_.expect("]");
      return result;
    }
    result.negated = in_.accept("!");
    result.name = in_.take_name();
    if (result.name == "generic" && in_.accept("(")) {
      result.name = in_.take_name();
      in_.expect(")");
    }
    result.value = offset();
    return result;
  }

  uint64_t offset() { return in_.accept("+") || in_.peek() == "-" ? integer() : 0; }

  uint64_t integer() {
    const Operand literal = number();
    if (literal.kind != Operand::Integer) in_.reject({"expected an integer"});
    return literal.value;
  }

  std::vector<uint64_t> integers() {
    std::vector<uint64_t> list{integer()};
    while (in_.accept(",")) list.push_back(integer());
    return list;
  }

  Operand number() {
    const bool negative = in_.accept("-");
    if (!in_.at_number()) in_.reject({"expected a number, found '", in_.peek(), "'"});
    std::string_view text = in_.peek();
    if (text.ends_with('U')) text.remove_suffix(1);
    const int prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
    Operand literal{.kind = Operand::Integer};
    std::from_chars_result end{};
    const bool is_hexadecimal = prefix == 'x' || prefix == 'f' || prefix == 'd';
    if (!is_hexadecimal && text.find_first_of(".eE") != std::string_view::npos) {
      double value = 0;
      end = std::from_chars(text.begin(), text.end(), value);
      literal = {.kind = Operand::Double, .value = std::bit_cast<uint64_t>(value)};
    } else if (is_hexadecimal || prefix == 'b') {
      end = std::from_chars(text.begin() + 2, text.end(), literal.value, prefix == 'b' ? 2 : 16);
      if (prefix == 'f') literal.kind = Operand::Single;
      if (prefix == 'd') literal.kind = Operand::Double;
    } else {
      end = std::from_chars(text.begin(), text.end(), literal.value, text[0] == '0' ? 8 : 10);
    }
    if (end.ec != std::errc() || end.ptr != text.end()) in_.reject({"bad number '", text, "'"});
    in_.take();
    if (negative && literal.kind == Operand::Integer) {
      literal.value = 0 - literal.value;
    } else if (negative) {
      literal.value ^= uint64_t{1} << (literal.kind == Operand::Single ? 31 : 63);
    }
    return literal;
  }

  Lexer in_;
};

}  // namespace

Module parse(std::string_view source) { return Parser(source).module(); }

}  // namespace ks::sim::ptx
