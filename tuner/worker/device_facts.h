#pragma once

#include "tuner/protocol/messages.h"

namespace ks {

// For a device that this process has opened.
DeviceFacts facts_about(const DeviceInfo& device);

}  // namespace ks
