#pragma once

// What the reader and the writer of bundles agree on. Bundles in the field depend on all of it, and
// on the kernels' calling convention (codegen/render/launch.h), Expr::evaluate() and digest(). To
// change any of these, add a version and keep reading the old ones.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "codegen/fusion/pipeline.h"
#include "codegen/render/launch.h"

namespace ks::bundle_format {

inline constexpr std::int64_t kVersion = 2;
inline constexpr std::size_t kNumberBytes = 8;
inline constexpr std::size_t kHeaderBytes = 56;

inline constexpr std::int64_t kMostBytes = std::int64_t{1} << 30;
inline constexpr std::int64_t kMostEntries = std::int64_t{1} << 20;  // Of all lists together.
inline constexpr std::int64_t kMostAxes = 64;
inline constexpr std::int64_t kMostArchitectures = 64;
inline constexpr std::int64_t kLongestArchitecture = 64;
inline constexpr int kDeepestSize = 256;

// These are written as their positions here.
inline constexpr std::array kAtomKinds = {AtomKind::Dim, AtomKind::FloorDiv, AtomKind::Mod,
                                          AtomKind::Min, AtomKind::Max};
inline constexpr std::array kRoles = {Buffer::Role::Input, Buffer::Role::Output,
                                      Buffer::Role::Constant, Buffer::Role::Workspace,
                                      Buffer::Role::Packed};
inline constexpr std::array kStepRoles = {Step::Role::Generated, Step::Role::Zeroing,
                                          Step::Role::User, Step::Role::Fallback};
inline constexpr std::array kArgumentKinds = {
    KernelArgument::Kind::Int64,      KernelArgument::Kind::Int32,
    KernelArgument::Kind::Float32,    KernelArgument::Kind::Binding,
    KernelArgument::Kind::Scratch,    KernelArgument::Kind::FaultWord,
    KernelArgument::Kind::FirstFault, KernelArgument::Kind::Float64,
    KernelArgument::Kind::TensorMap};

void append_number(std::string& bytes, std::int64_t number);
std::int64_t number_at(std::string_view bytes, std::size_t offset);

// Puts a header before the body.
std::string seal(std::string_view body);

// These look at a file's first kHeaderBytes, or at all of it if it is shorter. The checks throw
// std::invalid_argument.
bool has_magic(std::string_view start);
std::int64_t version_of(std::string_view start);  // Of a header that has been checked.
void check_header(std::string_view start, std::int64_t file_bytes);
void check_checksum(std::string_view file);

}  // namespace ks::bundle_format
