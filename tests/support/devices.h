#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/store/store.h"

namespace ks::test {

// The comma-separated names in KERNSMITH_TEST_DEVICES, or else "cpu" and "sim".
std::vector<std::string> test_devices();

// Opened once in a process.
std::shared_ptr<Device> shared_device(const std::string& name);

// A store that is empty when the process starts, and is removed when it ends. KERNSMITH_DB names
// it from before the first test, so that nothing under test can reach the user's.
std::shared_ptr<Store> private_store();

// `text` with only the characters that a test's name may have.
std::string test_name(std::string text);

class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  static const std::string& device() { return GetParam(); }
};

}  // namespace ks::test

// Declares a suite whose TEST_Ps run on each of test_devices(), as Suite.Test/cpu and so on.
// NOLINTBEGIN(bugprone-macro-parentheses)
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that it declares.
#define KERNSMITH_DEVICE_SUITE(Suite)                                              \
  using Suite = ::ks::test::DeviceTest;                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(::ks::test::test_devices()), \
                           [](const auto& entry) { return ::ks::test::test_name(entry.param); })
// NOLINTEND(bugprone-macro-parentheses)
// NOLINTEND(bugprone-macro-parentheses)
