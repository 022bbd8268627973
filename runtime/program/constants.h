#pragma once

// Inputs that are given once, when a program is made.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "runtime/program/call.h"
#include "runtime/program/repacking.h"

namespace ks {

// Graph::inputs in two parts: those that a call passes, and then the constants. In a bundle, the
// second may begin with its state: inputs that are given once too, and that calls update.
std::span<const Input> arguments_of(const Graph& graph);
std::span<const Input> constants_of(const Graph& graph);

// A constant's elements, with any strides and at any address.
struct ConstantValue {
  enum class Place : std::uint8_t {
    Host,
    ReadOnlyMapping,  // Of a file, so that pages which are let go come back when they are read.
    Device,
  };

  std::string name;
  const void* data = nullptr;
  DType dtype = DType::Float32;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides = {};  // In elements. With none, it is contiguous.
  Place place = Place::Host;
  // Promises that the elements stay as they are while it lives, so that they need not be copied.
  std::shared_ptr<const void> owner = {};
};

using ConstantValues = std::vector<ConstantValue>;

// All that a program has kept of its constants, from which another of its descriptor can be made.
struct ConstantImage {
  std::string layout;  // A digest of what the blocks mean.
  std::vector<std::string> blocks;
};

// For a program that is only looked at, and never run.
struct NoConstants {};

using Constants = std::variant<ConstantValues, ConstantImage, NoConstants>;

// Puts the values in the order of constants_of(). Throws std::invalid_argument, with the name, for
// one that is missing, unknown, or not as it was declared.
void check_constants(const Graph& graph, ConstantValues& values);

// The memory that all calls share: an entry for each of the pipeline's buffers, which is null where
// a call brings its own. `values` have been checked.
std::vector<Memory> bind_constants(const Graph& graph, const Pipeline& pipeline, Device& device,
                                   std::span<const ConstantValue> values,
                                   const RepackingCode& repacking);
std::vector<Memory> bind_constants(const Graph& graph, const Pipeline& pipeline, Device& device,
                                   const ConstantImage& image);

ConstantImage image_of(const Graph& graph, const Pipeline& pipeline, Device& device,
                       std::span<const Memory> bound);

}  // namespace ks
