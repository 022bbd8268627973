#pragma once

// What C's pointers, structs and statuses become in C++, and back.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>

#include "kernsmith/c_api.h"

namespace kernsmith::c {

// Keeps the message of the exception that is being handled.
kernsmith_status record_failure() noexcept;

template <typename Action>
kernsmith_status guarded(const Action& action) noexcept {
  try {
    action();
    return KERNSMITH_OK;
  } catch (...) {
    return record_failure();
  }
}

template <typename T>
T& required(T* pointer, const char* name) {
  if (!pointer) throw std::invalid_argument(fmt::format("`{}` is null", name));
  return *pointer;
}

template <typename T>
std::span<const T> array_of(const T* first, std::size_t count, const char* name) {
  return {count == 0 ? nullptr : &required(first, name), count};
}

inline std::string text_or_empty(const char* text) { return text ? text : ""; }

// Hands the caller a new handle on what `make` returns.
template <typename Handle, typename Make>
kernsmith_status create(Handle** handle, const char* name, const Make& make) {
  return guarded([&] {
    required(handle, name) = nullptr;
    *handle = new Handle{make()};
  });
}

// The size that each struct that can grow had at first. These never change.
template <typename Struct>
inline constexpr std::size_t kFirstSize = SIZE_MAX;
template <>
inline constexpr std::size_t kFirstSize<kernsmith_compile_options> = 32;
template <>
inline constexpr std::size_t kFirstSize<kernsmith_call> = 88;
template <>
inline constexpr std::size_t kFirstSize<kernsmith_program_info> = 56;
template <>
inline constexpr std::size_t kFirstSize<kernsmith_dim_info> = 40;
template <>
inline constexpr std::size_t kFirstSize<kernsmith_tensor_info> = 1064;

// The caller's struct may come from an older or a newer header than ours.
template <typename Struct>
std::size_t size_of_callers(const Struct& theirs, const char* name) {
  static_assert(kFirstSize<Struct> <= sizeof(Struct));
  constexpr std::size_t kLargest = 1 << 16;
  if (theirs.struct_size < kFirstSize<Struct> || theirs.struct_size > kLargest) {
    throw std::invalid_argument(fmt::format("`{}` has a struct_size of {}: set it to its sizeof",
                                            name, theirs.struct_size));
  }
  return theirs.struct_size;
}

// Null gives the defaults.
template <typename Struct>
Struct read_struct(const Struct* theirs, const char* name) {
  Struct ours{};
  if (!theirs) return ours;
  const std::span bytes(reinterpret_cast<const char*>(theirs), size_of_callers(*theirs, name));
  const std::size_t shared = std::min(bytes.size(), sizeof ours);
  if (std::ranges::any_of(bytes.subspan(shared), [](char byte) { return byte != 0; })) {
    throw std::invalid_argument(
        fmt::format("`{}` sets a member that Kernsmith {} lacks", name, kernsmith_version()));
  }
  std::memcpy(&ours, theirs, shared);
  return ours;
}

template <typename Struct>
void write_struct(Struct ours, Struct* theirs) {
  ours.struct_size = size_of_callers(required(theirs, "info"), "info");
  std::memset(theirs, 0, ours.struct_size);
  std::memcpy(theirs, &ours, std::min(ours.struct_size, sizeof ours));
}

}  // namespace kernsmith::c
