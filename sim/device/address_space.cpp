#include "sim/device/address_space.h"

#include <unistd.h>

#include "sim/base/bytes.h"
#include "sim/base/error.h"

namespace ks::sim {
namespace {

constexpr uint64_t kSpacing = uint64_t{1} << 32;
constexpr uint64_t kAlignment = 256;  // all that cuMemAlloc promises, so all that it gives
constexpr size_t kFreesRemembered = 4096;

std::string describe(const Allocation& a) {
  return join({"the ", a.bytes, "-byte allocation at ", Hex{a.address}});
}

}  // namespace

AddressSpace::Storage AddressSpace::poisoned(uint64_t bytes) {
  const auto host_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  Storage storage;
  if (bytes < host_bytes) {
    storage.reset(
        static_cast<std::byte*>(std::aligned_alloc(kAlignment, round_up(bytes, kAlignment))));
  }
  if (!storage) fail(Status::OutOfMemory, {"the host cannot hold ", bytes, " more bytes"});
  std::memset(storage.get(), kPoisonByte, bytes);
  return storage;
}

const Allocation& AddressSpace::add(Allocation allocation, Storage storage) {
  allocation.id = next_id_++;
  Entry& entry = entries_[allocation.address] = {allocation, std::move(storage)};
  return entry.allocation;
}

const Allocation& AddressSpace::reserve(uint64_t bytes, Allocation::Kind kind, int device) {
  const uint64_t address = next_address_ + kAlignment;
  next_address_ = round_up(address + bytes, kSpacing) + kSpacing;
  return add({address, bytes, kind, device}, nullptr);
}

void AddressSpace::commit(uint64_t address) {
  Entry& entry = entries_.at(address);
  entry.storage = poisoned(entry.allocation.bytes);
  entry.allocation.data = entry.storage.get();
}

void AddressSpace::decommit(uint64_t address) {
  Entry& entry = entries_.at(address);
  entry.storage.reset();
  entry.allocation.data = nullptr;
}

const Allocation& AddressSpace::allocate(uint64_t bytes, Allocation::Kind kind, int device) {
  Storage storage = poisoned(bytes);
  Entry& entry = entries_.at(reserve(bytes, kind, device).address);
  entry.allocation.data = storage.get();
  entry.storage = std::move(storage);
  return entry.allocation;
}

const Allocation& AddressSpace::allocate_pinned(uint64_t bytes, int device) {
  Storage storage = poisoned(bytes);
  std::byte* data = storage.get();
  return add({reinterpret_cast<uint64_t>(data), bytes, Allocation::Pinned, device, 0, data},
             std::move(storage));
}

void AddressSpace::register_host(void* data, uint64_t bytes, int device) {
  const auto address = reinterpret_cast<uint64_t>(data);
  const auto next = entries_.lower_bound(address);
  require(find(address) == nullptr && (next == entries_.end() || next->first - address >= bytes),
          Status::HostMemoryAlreadyRegistered, {"part of the range is already page-locked"});
  add({address, bytes, Allocation::Registered, device, 0, static_cast<std::byte*>(data)}, nullptr);
}

void AddressSpace::release(uint64_t address) {
  const auto node = entries_.extract(address);
  if (node.empty()) return;
  recently_freed_.push_front(node.mapped().allocation);
  if (recently_freed_.size() > kFreesRemembered) recently_freed_.pop_back();
}

const Allocation* AddressSpace::find(uint64_t address) const {
  auto entry = entries_.upper_bound(address);
  if (entry == entries_.begin()) return nullptr;
  const Allocation& allocation = (--entry)->second.allocation;
  return allocation.holds(address, 1) ? &allocation : nullptr;
}

uint64_t AddressSpace::bytes_in_use(int device) const {
  uint64_t total = 0;
  for (const auto& [address, entry] : entries_) {
    const Allocation& allocation = entry.allocation;
    if (allocation.device == device && !allocation.is_host()) total += allocation.bytes;
  }
  return total;
}

std::byte* AddressSpace::data(uint64_t address, uint64_t bytes) const {
  const Allocation* found = find(address);
  if (found == nullptr || found->data == nullptr || !found->holds(address, bytes)) return nullptr;
  return found->data + (address - found->address);
}

std::string AddressSpace::explain(uint64_t address, uint64_t bytes) const {
  if (const Allocation* found = find(address)) {
    if (found->data == nullptr) {
      return describe(*found) + " is used outside its stream-ordered lifetime";
    }
    return join({"out of bounds: it ends ", address + bytes - found->address - found->bytes,
                 " bytes past the end of ", describe(*found)});
  }
  for (const Allocation& freed : recently_freed_) {
    if (freed.holds(address, 1)) return "use after free of " + describe(freed);
  }
  for (const auto& [start, entry] : entries_) {
    const Allocation& near = entry.allocation;
    const uint64_t reach = near.is_host() ? kAlignment : kSpacing / 2;
    if (const uint64_t past = address - start - near.bytes; past < reach) {
      return join({"out of bounds: it starts ", past, " bytes past the end of ", describe(near)});
    }
    if (start - address < reach) {
      return join({"out of bounds: it starts ", start - address, " bytes before ", describe(near)});
    }
  }
  return "out of bounds: the address is in no allocation";
}

}  // namespace ks::sim
