// Writes a descriptor from C++ (docs/library.md). Ops and attributes are those of
// docs/descriptor.md, and are checked when a Program is made of the result.

#pragma once

#include <kernsmith/kernsmith.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>

namespace kernsmith::inline v2 {

// What a descriptor may hold: null, a number, a dtype, a text, or a list of these. A text is a
// tensor's name, a size such as "2*n + 1", or a word such as "tanh".
class KERNSMITH_API Value {
 public:
  Value(std::nullptr_t) : json_("null") {}
  template <std::integral Integer>
  Value(Integer number)
      : json_(!std::is_same_v<Integer, bool> ? std::to_string(number)
              : number                       ? "true"
                                             : "false") {}
  Value(double number);
  Value(DType dtype);
  Value(const std::string& text);
  Value(const char* text) : Value(text ? Value(std::string(text)) : Value(nullptr)) {}
  Value(std::initializer_list<Value> items) : Value(std::vector<Value>(items)) {}
  Value(const std::vector<Value>& items);
  template <typename Item>
  Value(const std::vector<Item>& items) : Value(std::vector<Value>(items.begin(), items.end())) {}

 private:
  friend class Builder;
  std::string json_;
};

struct Attribute {
  std::string name;
  Value value;
};

// Dims and tensors are known by their names, which these functions return. For one thread at a
// time.
class KERNSMITH_API Builder {
 public:
  explicit Builder(const std::string& name = {});

  std::string dim(const std::string& name, std::int64_t min, std::int64_t opt, std::int64_t max);
  // `dtype` may be a text such as "uint8x4". The attributes are "strides", "values", "range" and
  // "constant".
  std::string input(const std::string& name, const Value& dtype, const Value& shape,
                    const std::vector<Attribute>& attributes = {});

  // Its result gets a name such as "mul#3", which shows in errors beside the op's place, "ops[3]".
  std::string op(const std::string& name, const Value& operands,
                 const std::vector<Attribute>& attributes = {});
  // For an op with several results, such as "split".
  std::vector<std::string> op(std::size_t results, const std::string& name, const Value& operands,
                              const std::vector<Attribute>& attributes = {});

  // Makes `tensor` the next output, under `name`. The one attribute is "strides".
  void output(const std::string& name, const std::string& tensor,
              const std::vector<Attribute>& attributes = {});

  std::string descriptor() const;  // The JSON text, for Program, tune() or a file.

 private:
  static std::string object(std::vector<Attribute> members, const std::vector<Attribute>& more);

  // In JSON.
  std::string name_;
  std::vector<std::string> dims_;
  std::vector<std::string> inputs_;
  std::vector<std::string> ops_;
  std::vector<std::string> outputs_;
};

}  // namespace kernsmith::inline v2
