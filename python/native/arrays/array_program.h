#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "python/native/arrays/argument.h"
#include "runtime/program/program.h"

namespace ks::python {

// A program that is called on DLPack arrays.
class ArrayProgram {
 public:
  using GivenDims = std::optional<std::map<std::string, std::int64_t>>;

  // `store` may be null.
  ArrayProgram(Program program, std::shared_ptr<Store> store);

  const Program& program() const { return program_; }

  // `arrays` are the inputs, and may go on with the outputs. If they do not, it returns new ones:
  // None, an array or a tuple. `library_for` gives a type's `Library`, from _libraries.py. It needs
  // the GIL, and releases it while the program runs.
  nanobind::object call(const nanobind::tuple& arrays, const GivenDims& dims, StreamNumber stream,
                        nanobind::handle library_for);

 private:
  // A layout, and what `Library.empty` is told of each output.
  struct Prepared {
    CallLayout layout;
    std::vector<nanobind::tuple> outputs;
  };

  std::shared_ptr<const Prepared> prepare(std::span<const TensorView> tensors,
                                          const GivenDims& dims);
  std::size_t leader_of(const nanobind::tuple& arrays) const;
  std::optional<int> common_gpu(std::span<const Argument> arguments) const;

  std::shared_ptr<Store> store_;
  Program program_;
  std::vector<Port> ports_;
  std::optional<int> gpu_;  // The device's ordinal, unless it is the CPU.

  // The GIL guards these.
  std::vector<std::int64_t> key_;
  std::map<std::vector<std::int64_t>, std::shared_ptr<const Prepared>> prepared_;
};

}  // namespace ks::python
