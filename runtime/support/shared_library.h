#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace ks {

// A library opened with dlopen, whose symbols stay out of the global scope. Failures throw
// std::runtime_error.
class SharedLibrary {
 public:
  // It stays loaded for the life of the process.
  static SharedLibrary open(const std::string& path);
  // It is unloaded with its last copy.
  static SharedLibrary from_memory(std::string_view image);
  // The path of a library that is already loaded. Empty if it is not.
  static std::string path_if_loaded(const std::string& name);

  // Null if there is no such symbol.
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name, false));
  }
  template <typename Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(address_of(name, true));
  }

 private:
  SharedLibrary(const std::string& path, int flags);
  void* address_of(const char* name, bool required) const;

  std::shared_ptr<void> handle_;
};

}  // namespace ks
