#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <string>

namespace ks::sim {

struct Allocation {
  enum Kind : uint8_t { Device, Variable, Constant, Pinned, Registered };

  uint64_t address = 0;
  uint64_t bytes = 0;
  Kind kind = Device;
  int device = 0;
  uint64_t id = 0;
  std::byte* data = nullptr;  // null while stream-ordered memory awaits its turn

  bool is_host() const { return kind == Pinned || kind == Registered; }
  bool holds(uint64_t start, uint64_t size) const {
    return start - address < bytes && size <= bytes - (start - address);
  }
};

// The unified address space of every device. Device addresses lie far apart, are never reused and
// are not valid on the host, so that overruns, stale pointers and host dereferences all show.
// Const methods may run concurrently.
class AddressSpace {
 public:
  static bool is_device_address(uint64_t address) { return address >= kFirstDeviceAddress; }

  // Takes addresses but no memory; `commit` makes them usable, and poisons them.
  const Allocation& reserve(uint64_t bytes, Allocation::Kind kind, int device);
  void commit(uint64_t address);
  void decommit(uint64_t address);
  const Allocation& allocate(uint64_t bytes, Allocation::Kind kind, int device);

  const Allocation& allocate_pinned(uint64_t bytes, int device);
  void register_host(void* data, uint64_t bytes, int device);

  void release(uint64_t address);

  const Allocation* find(uint64_t address) const;
  uint64_t bytes_in_use(int device) const;

  // The storage of a range, or null if no one usable allocation holds all of it.
  std::byte* data(uint64_t address, uint64_t bytes) const;
  // Why `data` is null, as a clause: "it is 4 bytes past the end of ...".
  std::string explain(uint64_t address, uint64_t bytes) const;

 private:
  static constexpr uint64_t kFirstDeviceAddress = uint64_t{1} << 57;

  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };
  using Storage = std::unique_ptr<std::byte, Free>;
  struct Entry {
    Allocation allocation;
    Storage storage;
  };

  static Storage poisoned(uint64_t bytes);
  const Allocation& add(Allocation allocation, Storage storage);

  std::map<uint64_t, Entry> entries_;
  std::deque<Allocation> recently_freed_;
  uint64_t next_address_ = kFirstDeviceAddress;
  uint64_t next_id_ = 1;
};

}  // namespace ks::sim
