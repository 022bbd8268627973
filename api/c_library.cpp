// The C API's errors, log and buffers.

#include <new>

#include "c_boundary.h"
#include "kernsmith/kernsmith.h"

struct kernsmith_buffer {
  kernsmith::Buffer buffer;
};

namespace kernsmith::c {
namespace {

constexpr const char* kOutOfMemory = "out of memory";

thread_local std::string message_storage;
thread_local const char* last_message = "";

kernsmith_status keep(kernsmith_status status, const char* message) noexcept {
  try {
    message_storage = message;
    last_message = message_storage.c_str();
  } catch (const std::bad_alloc&) {
    last_message = kOutOfMemory;
  }
  return status;
}

}  // namespace

kernsmith_status record_failure() noexcept {
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    return keep(KERNSMITH_BAD_INPUT, error.what());
  } catch (const std::bad_alloc&) {
    return keep(KERNSMITH_FAILURE, kOutOfMemory);
  } catch (const std::exception& error) {
    return keep(KERNSMITH_FAILURE, error.what());
  } catch (...) {
    return keep(KERNSMITH_FAILURE, "a callback threw an exception");
  }
}

}  // namespace kernsmith::c

using namespace kernsmith;
using namespace kernsmith::c;

const char* kernsmith_version() { return KERNSMITH_VERSION; }

const char* kernsmith_last_error() { return last_message; }

kernsmith_status kernsmith_set_log_callback(void (*callback)(void* context, const char* message),
                                            void* context) {
  return guarded([&] {
    if (!callback) return set_log_callback({});
    set_log_callback(
        [=](std::string_view message) { callback(context, std::string(message).c_str()); });
  });
}

kernsmith_status kernsmith_buffer_create(const char* device, size_t bytes,
                                         kernsmith_buffer** buffer) {
  return create(buffer, "buffer", [&] { return Buffer(text_or_empty(device), bytes); });
}

void kernsmith_buffer_destroy(kernsmith_buffer* buffer) { delete buffer; }

void* kernsmith_buffer_data(const kernsmith_buffer* buffer) {
  return buffer ? buffer->buffer.data() : nullptr;
}

kernsmith_status kernsmith_buffer_write(kernsmith_buffer* buffer, const void* from, size_t bytes) {
  return guarded([&] { required(buffer, "buffer").buffer.write(from, bytes); });
}

kernsmith_status kernsmith_buffer_read(const kernsmith_buffer* buffer, void* to, size_t bytes) {
  return guarded([&] { required(buffer, "buffer").buffer.read(to, bytes); });
}
