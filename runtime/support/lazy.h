#pragma once

#include <atomic>
#include <memory>

namespace ks {

// A value that is made on first use. Thread-safe without a lock, and so across fork too: threads
// that race each make one, and all but one are dropped. A failure is tried again on the next use.
template <typename T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;
  ~Lazy() { delete value_.load(); }

  template <typename Make>
  const T& get(const Make& make) const {
    const T* value = value_.load();
    if (value) return *value;
    auto made = std::make_unique<const T>(make());
    return value_.compare_exchange_strong(value, made.get()) ? *made.release() : *value;
  }

 private:
  mutable std::atomic<const T*> value_ = nullptr;
};

}  // namespace ks
