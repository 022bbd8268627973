#include "support/devices.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <sstream>
#include <stdexcept>

namespace ks::test {
namespace {

class PrivateFolder {
 public:
  PrivateFolder() : path_(std::filesystem::temp_directory_path() / "kernsmith-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
    setenv("KERNSMITH_DB", database().c_str(), 1);
  }
  ~PrivateFolder() {
    std::error_code ignored;
    if (getpid() == owner_) std::filesystem::remove_all(path_, ignored);
  }

  std::string database() const { return path_ + "/kernels.db"; }

 private:
  std::string path_;
  pid_t owner_ = getpid();  // A forked child leaves the folder to its parent.
};

const PrivateFolder kFolder;

}  // namespace

std::vector<std::string> test_devices() {
  const char* setting = std::getenv("KERNSMITH_TEST_DEVICES");
  std::istringstream list(setting != nullptr && *setting != '\0' ? setting : "cpu,sim");
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

std::shared_ptr<Device> shared_device(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<Device>> devices;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device>& device = devices[name];
  if (!device) device = open_device(name);
  return device;
}

std::shared_ptr<Store> private_store() { return Store::open(kFolder.database()); }

std::string test_name(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return text;
}

}  // namespace ks::test
