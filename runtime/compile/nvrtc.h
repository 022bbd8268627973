#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/compile/compiler.h"
#include "runtime/support/shared_library.h"

namespace ks {

// The NVRTC library, loaded. Thread-safe. Failures throw std::runtime_error.
class Nvrtc {
 public:
  explicit Nvrtc(const std::string& path);

  const std::string& version() const { return version_; }                   // "13.0"
  const std::vector<int>& architectures() const { return architectures_; }  // Ascending.

  Binary compile(std::string_view source, std::vector<std::string> options, const UserUnit* user,
                 const std::stop_token& stop) const;

 private:
  using Result = int;
  using Handle = void*;

  // One of the things that a compile leaves in its program.
  struct Product {
    Result (*size)(Handle, std::size_t*) = nullptr;
    Result (*get)(Handle, char*) = nullptr;
  };

  void check(Result result) const;
  std::string fetch(const Product& product, Handle program) const;
  Result try_compile(const std::string& source, const std::vector<std::string>& options,
                     const UserUnit* user, std::stop_token stop, Binary& binary) const;

  SharedLibrary library_;
  std::string version_;
  std::vector<int> architectures_;

  const char* (*error_text_)(Result) = nullptr;
  Result (*create_)(Handle*, const char* source, const char* name, int headers, const char* const*,
                    const char* const*) = nullptr;
  Result (*compile_)(Handle, int count, const char* const* options) = nullptr;
  Result (*destroy_)(Handle*) = nullptr;
  Result (*add_name_)(Handle, const char* expression) = nullptr;
  Result (*lowered_name_)(Handle, const char* expression, const char** name) = nullptr;
  // Null before version 12.8, whose compiles cannot be stopped.
  Result (*set_flow_callback_)(Handle, int (*must_stop)(void*, void*), void*) = nullptr;
  Product log_;
  Product ptx_;
  Product cubin_;
};

}  // namespace ks
