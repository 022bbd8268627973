#pragma once

// These tests see only what a user of the library does.

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

namespace kernsmith {

// A test on one device, with a store of its own.
class ApiTest : public testing::TestWithParam<std::string> {
 public:
  static std::vector<std::string> devices() {
    const char* const chosen = std::getenv("KERNSMITH_TEST_DEVICES");
    std::istringstream list(chosen && *chosen ? chosen : "cpu,sim");
    std::vector<std::string> names;
    for (std::string name; std::getline(list, name, ',');) names.push_back(name);
    return names;
  }

  static std::string name_of(const testing::TestParamInfo<std::string>& entry) {
    std::string name = entry.param;
    std::erase(name, ':');
    return name;
  }

 protected:
  ApiTest() {
    if (!mkdtemp(folder.data())) throw std::runtime_error("cannot make " + folder);
    setenv("KERNSMITH_DB", (folder + "/kernels.db").c_str(), 1);
  }
  ~ApiTest() override { std::filesystem::remove_all(folder); }

  std::string folder = testing::TempDir() + "kernsmith-test-XXXXXX";
};

}  // namespace kernsmith
