#include "runtime/store/store.h"

#include <sqlite3.h>

#include <fstream>

#include "runtime/support/system.h"
#include "sandbox.h"

namespace ks::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

TuningKey key(const std::string& bucket) { return {"kernel", bucket, "model", 4}; }

Job job(const std::string& bucket, std::int64_t uses = 0) {
  return {.key = key(bucket),
          .descriptor = std::make_shared<std::string>("{'; DROP TABLE jobs; --}"),
          .dims = {3, 1000},
          .uses = uses};
}

bool put_binary(Store& store, const std::string& name) {
  const Binary binary{.code = std::string("co\0de", 5), .ptx = "ptx", .log = "log"};
  return store.put_binaries({{{name, &binary}}});
}

void run_sql(const std::string& path, const char* script) {
  sqlite3* database = nullptr;
  sqlite3_open(path.c_str(), &database);
  EXPECT_EQ(sqlite3_exec(database, script, nullptr, nullptr, nullptr), SQLITE_OK);
  sqlite3_close(database);
}

class StoreTest : public testing::Test {
 protected:
  // Every use is a miss, with one warning in all, and the file stays as it was.
  void expect_unusable(const char* reason) {
    const std::string before = is_file(path) ? File::open(path).read() : "";
    Store broken(path);
    EXPECT_FALSE(put_binary(broken, "a"));
    EXPECT_FALSE(broken.find_binary("a"));
    EXPECT_FALSE(broken.put_winner({.key = key("8")}));
    EXPECT_THAT(broken.winners_of("kernel"), IsEmpty());
    EXPECT_FALSE(broken.put_jobs({{job("8")}}));
    EXPECT_THAT(warnings.messages(),
                ElementsAre(testing::AllOf(HasSubstr(path), HasSubstr(reason))));
    EXPECT_THAT(broken.problem(), HasSubstr(reason));
    EXPECT_EQ(is_file(path) ? File::open(path).read() : "", before);
  }

  TempFolder folder;
  Warnings warnings;
  std::string path = folder / "kernels.db";
  Store store{path};
};

TEST_F(StoreTest, IsPrivateToItsOwner) {
  const ScopedVariable chosen("KERNSMITH_DB", "");
  const ScopedVariable cache("XDG_CACHE_HOME", folder / "cache");
  ASSERT_TRUE(put_binary(*Store::open(), "a"));
  EXPECT_EQ(fs::status(folder / "cache/kernsmith").permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folder / "cache/kernsmith/kernels.db").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(StoreTest, ReadsVersion1) {
  fs::copy_file(FIXTURES "/store-v1.db", path);
  fs::permissions(path, fs::perms::owner_all);
  EXPECT_EQ(store.find_binary("a").value().code, std::string("co\0de", 5));

  const Winner winner = store.find_winner(key("1024,64")).value();
  EXPECT_EQ(winner.config, (Config{{"tile", 4096}, {"width", 16}}));
  EXPECT_THAT(winner.sizes, ElementsAre(1000, 64));
  EXPECT_EQ(std::tie(winner.seconds, winner.default_seconds, winner.spread),
            std::tuple(0.25, 0.5, 0.125));
  EXPECT_EQ(std::tie(winner.estimated, winner.pinned, winner.bytes_moved),
            std::tuple(true, false, 77));
  EXPECT_EQ(winner.label + " " + winner.skeleton + " " + winner.vector_type,
            "dequant4 map uint8x16");

  const Measurement measurement = store.measurements(key("1024,64")).at(0);
  EXPECT_EQ(measurement.outcome, Measurement::Outcome::TimedOut);
  EXPECT_EQ(measurement.detail, "it hung");
  const Job waiting = store.jobs().at(0);
  EXPECT_EQ(std::tie(waiting.key, *waiting.descriptor, waiting.dims, waiting.device, waiting.uses),
            std::tuple(key("8"), "{}", DimValues{3, 1000}, "cpu", 9));
  EXPECT_THAT(warnings.messages(), IsEmpty());
}

TEST_F(StoreTest, KeepsOneMeasurementOfEachConfig) {
  store.put_measurement(key("8"), {.config = {{"width", 4}}, .seconds = 3});
  store.put_measurement(key("8"), {.config = {{"width", 8}}, .seconds = 2});
  store.put_measurement(key("8"), {.config = {{"width", 4}}, .seconds = 1});
  store.put_measurement(key("16"), {.config = {{"width", 4}}, .seconds = 9});
  EXPECT_THAT(store.measurements(key("8")),
              ElementsAre(Field(&Measurement::seconds, 2), Field(&Measurement::seconds, 1)));
}

TEST_F(StoreTest, AWinnerEndsItsJobAndChangesTheRevision) {
  Store other(path);
  store.put_jobs({{job("8"), job("16")}});
  const std::pair before(store.revision(), other.revision());
  EXPECT_EQ(std::pair(store.revision(), other.revision()), before);

  store.put_winner({.key = key("8")});
  EXPECT_NE(store.revision(), before.first);
  EXPECT_NE(other.revision(), before.second);
  store.put_jobs({{job("8")}});
  ASSERT_THAT(other.jobs(), ElementsAre(Field(&Job::key, key("16"))));
  EXPECT_EQ(*other.jobs()[0].descriptor, *job("16").descriptor);
}

TEST_F(StoreTest, APinnedWinnerYieldsOnlyToAnother) {
  store.put_winner({.key = key("8"), .seconds = 3, .pinned = true});
  store.put_winner({.key = key("8"), .seconds = 2});
  EXPECT_EQ(store.find_winner(key("8"))->seconds, 3);
  store.put_winner({.key = key("8"), .seconds = 1, .pinned = true});
  EXPECT_EQ(store.find_winner(key("8"))->seconds, 1);
}

TEST_F(StoreTest, AskingAgainForAJobWritesNothing) {
  store.put_jobs({{job("8")}});
  const std::string before = File::open(path).read();
  EXPECT_TRUE(store.put_jobs({{job("8")}}));
  EXPECT_EQ(File::open(path).read(), before);
}

TEST_F(StoreTest, ADamagedBinaryIsAMissUntilItIsReplaced) {
  put_binary(store, "a");
  run_sql(path, "UPDATE binaries SET code = x'636f016465'");
  EXPECT_FALSE(store.find_binary("a"));
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("damaged")));
  put_binary(store, "a");
  EXPECT_TRUE(store.find_binary("a"));
}

TEST_F(StoreTest, CodeThatOthersCanWriteNeedsConsent) {
  put_binary(store, "a");
  fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(Store(path).find_binary("a"));
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("KERNSMITH_TRUST_DB")));
  const ScopedVariable consent("KERNSMITH_TRUST_DB", "1");
  EXPECT_TRUE(Store(path).find_binary("a"));
}

TEST_F(StoreTest, LeavesAFileThatIsNoDatabase) {
  std::ofstream(path) << std::string(2000, 'x');
  expect_unusable("not a database");
}

TEST_F(StoreTest, LeavesAnotherProgramsDatabase) {
  run_sql(path, "CREATE TABLE recipes (name)");
  expect_unusable("another program");
}

TEST_F(StoreTest, LeavesANewerVersion) {
  put_binary(store, "a");
  run_sql(path, "PRAGMA user_version = 2");
  expect_unusable("version 2");
}

TEST_F(StoreTest, SurvivesATruncatedFile) {
  put_binary(store, "a");
  fs::resize_file(path, 5000);
  expect_unusable("malformed");
}

TEST_F(StoreTest, SurvivesAFolderThatCannotBeMade) {
  std::ofstream(folder / "file") << "x";
  path = folder / "file/cache/kernels.db";
  expect_unusable("cannot make");
}

using SlowStoreTest = StoreTest;

TEST_F(SlowStoreTest, MissesWhileLockedAndThenRecovers) {
  put_binary(store, "a");
  sqlite3* holder = nullptr;
  sqlite3_open(path.c_str(), &holder);
  ASSERT_EQ(sqlite3_exec(holder, "BEGIN EXCLUSIVE", nullptr, nullptr, nullptr), SQLITE_OK);
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(store.find_binary("a"));
  sqlite3_close(holder);
  EXPECT_TRUE(store.find_binary("a"));
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("locked")));
}

TEST_F(StoreTest, ManyProcessesMakeOneFileAtOnce) {
  std::vector<pid_t> children;
  for (int i = 0; i < 8; ++i) {
    children.push_back(start_child([&] {
      return put_binary(store, "shared") && put_binary(store, std::to_string(i)) &&
             store.find_binary("shared");
    }));
  }
  for (const pid_t child : children) EXPECT_TRUE(succeeded(child));
  EXPECT_EQ(store.totals().binaries, 9);

  // This child inherits an open connection.
  EXPECT_TRUE(succeeded(start_child([&] { return put_binary(store, "late"); })));
  EXPECT_TRUE(store.find_binary("late"));
}

}  // namespace
}  // namespace ks::test
