#pragma once

// The file that says how a user's kernel is compiled, launched and tuned (docs/own-kernels.md).

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/scalar.h"
#include "codegen/ir/tolerance.h"
#include "codegen/render/config.h"
#include "codegen/render/target.h"

namespace ks {

// An expression over a descriptor's dims and a kernel's parameters.
struct Formula {
  std::string place;  // "grid[0]"
  std::string text;
};

struct KernelFile {
  struct Argument {
    enum class Kind : std::uint8_t { Tensor, Number, Scratch };

    Kind kind = Kind::Tensor;
    Formula value;  // A tensor's name, a number, or scratch memory's bytes.
    DType dtype = DType::Int64;
    std::optional<Scalar> literal;  // In place of `value`, which cannot state a float.
  };

  Target::Kind target = Target::Kind::Cuda;
  std::string source;
  std::vector<std::string> include_folders;
  std::vector<std::string> options;
  std::string entry;

  SearchSpace space;
  Config defaults;
  std::vector<Formula> restrictions;
  std::vector<Formula> guards;

  std::vector<Formula> grid;  // On the CPU, of tasks.
  std::vector<Formula> block, cluster;
  std::optional<Formula> shared_bytes, tile, threads;
  std::vector<Argument> arguments;

  // By tensor.
  std::map<std::string, Formula> alignments;
  std::vector<std::string> zeroed;
  std::map<std::string, Tolerance> tolerances;
  std::map<std::string, std::string> inputs, answers;  // Paths of .npy files.

  std::vector<const Formula*> formulas() const;
};

// Checks all that needs no descriptor. Throws std::invalid_argument, with the JSON path.
KernelFile parse_kernel_file(std::string_view text);

}  // namespace ks
