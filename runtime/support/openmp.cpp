#include "runtime/support/openmp.h"

#include <dlfcn.h>

#include <atomic>
#include <string>
#include <utility>

#include "runtime/support/fork.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

template <typename Function>
bool bind(Function*& function, void* library, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

bool bind_all(OpenMp& runtime, void* library) {
  return bind(runtime.parallel, library, "GOMP_parallel") &&
         bind(runtime.max_threads, library, "omp_get_max_threads") &&
         bind(runtime.thread_number, library, "omp_get_thread_num");
}

// The loader gives whoever asks for libgomp.so.1 later the one that we load. So where PyTorch is
// installed beside us, we load the one that it was built with.
bool load(OpenMp& runtime) {
  const std::pair<std::string, int> candidates[] = {
      {"libgomp.so.1", RTLD_NOLOAD},
      {library_folder() + "/../torch/lib/libgomp.so.1", 0},
      {"libgomp.so.1", 0},
      {"libomp.so.5", 0},
      {"libomp.so", 0}};
  for (const auto& [name, flags] : candidates) {
    void* const library = dlopen(name.c_str(), RTLD_NOW | RTLD_NODELETE | flags);
    if (library && bind_all(runtime, library)) return true;
  }
  return false;
}

}  // namespace

const OpenMp* OpenMp::find() {
  static OpenMp runtime;
  static std::atomic<bool> is_found = false;
  if (is_found.load(std::memory_order_acquire)) return &runtime;

  static ForkSafeMutex mutex;
  static bool has_searched = false;
  const std::lock_guard lock(mutex);
  if (!is_found) {
    is_found =
        bind_all(runtime, RTLD_DEFAULT) || (!std::exchange(has_searched, true) && load(runtime));
  }
  return is_found ? &runtime : nullptr;
}

}  // namespace ks
