#include "runtime/support/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <stdexcept>

#include "runtime/support/fork.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

// Held while a kernel is loaded or unloaded. A child that was forked meanwhile would find the
// loader's list locked for ever.
ForkSafeMutex loader_mutex;

void unload(void* handle) {
  const std::lock_guard lock(loader_mutex);
  dlclose(handle);
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& path, int flags) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
  if (!handle) throw std::runtime_error(dlerror());
  handle_.reset(handle, unload);
}

SharedLibrary SharedLibrary::open(const std::string& path) { return {path, RTLD_NODELETE}; }

SharedLibrary SharedLibrary::from_memory(std::string_view image) {
  const File file = File::in_memory(image);
  // dlopen knows a loaded library by the spelling of its path, and descriptors' numbers are used
  // again. So the file's inode is spelled into the path, in steps that lead nowhere. /proc/self is
  // resolved because a debugger would take it to mean the debugger.
  std::string path = real_path("/proc/self") + "/fd/";
  for (std::uint64_t bits = file.inode(); bits != 0; bits >>= 1) path += bits & 1 ? "./" : "/";
  const std::lock_guard lock(loader_mutex);
  return {path + std::to_string(file.descriptor()), 0};
}

std::string SharedLibrary::path_if_loaded(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return "";
  const link_map* map = nullptr;
  std::string path =
      dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
  dlclose(handle);
  return path;
}

void* SharedLibrary::address_of(const char* name, bool required) const {
  void* address = dlsym(handle_.get(), name);
  if (!address && required) throw std::runtime_error(std::string("missing symbol ") + name);
  return address;
}

}  // namespace ks
