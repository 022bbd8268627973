#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codegen/ir/graph.h"
#include "codegen/user/kernel_file.h"

namespace ks {

// A user's source and headers, in a form that compiles with none of their folders.
struct UserCode {
  struct Header {
    std::string name;  // Of our making. Every #include has been rewritten to name one of these.
    std::string text;
  };

  std::vector<Header> headers;  // The source is the first.
  std::vector<std::string> options;
  std::set<std::string> system_includes;  // What is left for the compiler to find.
  std::vector<std::string> macros;        // The parameters that the source sees as macros.
  std::string digest;                     // Of the headers and the options.
};

// A parameter's macro expands to the one with this before its name, which lasts while the first is
// hidden from a library's header.
inline constexpr std::string_view kParameterPrefix = "KERNSMITH_PARAMETER_";

// What compiling one config takes, beside RenderedKernel::source.
struct UserUnit {
  std::shared_ptr<const UserCode> code;
  std::string entry;  // "count_bits<128, 4>"
  std::string title;  // The kernel file and the config, for messages.
};

// A kernel file that has been fitted to a descriptor.
struct UserKernel {
  struct Tensor {
    std::string name;
    DType dtype = DType::Float32;
    bool is_written = false;
    bool is_zeroed = false;
    bool is_declared = false;  // No op says what is written to it.
    Tolerance tolerance;
    std::optional<HostTensor> input, answer;  // From the user's files.
  };

  std::string path;  // For messages.
  KernelFile file;
  std::shared_ptr<const UserCode> code;

  std::vector<Dim> dims;        // The descriptor's,
  std::vector<Expr> sizes;      // and their values, which differ where another descriptor calls it.
  std::vector<Tensor> tensors;  // By binding: the inputs but for shape tensors, then the outputs.
  // The dims of the user's files. Only these can be checked, so one winner serves all sizes.
  std::optional<DimValues> data_dims;

  // It rests on the user's text alone, so that winners outlast versions of Kernsmith.
  std::string signature;
  std::shared_ptr<const std::string> package;  // The descriptor and a snapshot, for jobs.

  int binding_of(std::string_view name) const;  // Negative if there is none.
  bool has_fallback() const;                    // Whether generated code can do its work.
  bool is_its_own_reference() const;            // Only its default config knows some result.
};

}  // namespace ks
