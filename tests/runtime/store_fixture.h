#pragma once

#include <sqlite3.h>

#include "runtime/store/store.h"
#include "runtime/support/system.h"
#include "sandbox.h"

namespace ks::test {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

class StoreTest : public testing::Test {
 protected:
  static TuningKey key(const std::string& bucket) { return {"kernel", bucket, "model", 4}; }

  static Job job(const std::string& bucket) {
    return {.key = key(bucket),
            .descriptor = std::make_shared<std::string>("{'; DROP TABLE jobs; --}"),
            .dims = {3, 1000}};
  }

  static bool put_binary(Store& into, const std::string& name, std::size_t bytes = 5) {
    const Binary binary{.code = std::string(bytes, '\0')};
    return into.put_binaries({{{name, &binary}}});
  }

  static void run_sql(const std::string& file, const std::string& script) {
    sqlite3* database = nullptr;
    sqlite3_open(file.c_str(), &database);
    EXPECT_EQ(sqlite3_exec(database, script.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
  }

  TempFolder folder;
  Warnings warnings;
  std::string path = folder / "kernels.db";
  Store store{path};
};

}  // namespace ks::test
