// A store whose file is damaged, foreign or out of reach.

#include <atomic>
#include <fstream>
#include <random>

#include "runtime/store/upkeep.h"
#include "store_fixture.h"

namespace ks::test {
namespace {

class StoreFaults : public StoreTest {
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

  std::vector<std::string> files_set_aside() const {
    std::vector<std::string> files;
    for (const auto& file : fs::directory_iterator(parent_of(real_path(path)))) {
      if (file.path().extension().string().starts_with(".damaged-")) files.push_back(file.path());
    }
    return files;
  }
};

TEST_F(StoreFaults, ADamagedBinaryIsAMissUntilItIsReplaced) {
  put_binary(store, "a");
  run_sql(path, "UPDATE binaries SET code = x'636f016465'");
  EXPECT_FALSE(store.find_binary("a"));
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("damaged")));
  put_binary(store, "a");
  EXPECT_TRUE(store.find_binary("a"));
}

TEST_F(StoreFaults, CodeThatOthersCanWriteNeedsConsent) {
  put_binary(store, "a");
  fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(Store(path).find_binary("a"));
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("KERNSMITH_TRUST_DB")));
  const ScopedVariable consent("KERNSMITH_TRUST_DB", "1");
  EXPECT_TRUE(Store(path).find_binary("a"));
}

TEST_F(StoreFaults, LeavesAFileThatIsNoDatabase) {
  std::ofstream(path) << std::string(2000, 'x');
  expect_unusable("not a database");
}

TEST_F(StoreFaults, LeavesAnotherProgramsDatabase) {
  run_sql(path, "CREATE TABLE recipes (name)");
  expect_unusable("another program");
}

TEST_F(StoreFaults, LeavesANewerVersion) {
  put_binary(store, "a");
  run_sql(path, "PRAGMA user_version = 2");
  expect_unusable("version 2");
}

TEST_F(StoreFaults, SurvivesAFolderThatCannotBeMade) {
  std::ofstream(folder / "file") << "x";
  path = folder / "file/cache/kernels.db";
  expect_unusable("cannot make");
}

TEST_F(StoreFaults, WritesNothingOnceANewerVersionHasConvertedTheFile) {
  put_binary(store, "a");
  run_sql(path, "PRAGMA user_version = 2");
  const std::string before = File::open(path).read();
  EXPECT_FALSE(put_binary(store, "b"));
  EXPECT_EQ(File::open(path).read(), before);
}

TEST_F(StoreFaults, LeavesANewerVersionThatLooksDamaged) {
  put_binary(store, "a");
  run_sql(path, "PRAGMA user_version = 2");
  fs::resize_file(path, 5000);
  expect_unusable("malformed");
}

TEST_F(StoreFaults, SetsATruncatedFileAsideAndKeepsItsWinners) {
  store.put_winner({.key = key("8"), .config = {{"width", 4}}, .pinned = true});
  put_binary(store, "a", 100'000);
  fs::resize_file(path, fs::file_size(path) / 2);
  const std::string damaged = File::open(path).read();

  Store next(path);
  EXPECT_TRUE(put_binary(next, "b"));
  EXPECT_EQ(next.find_winner(key("8")).value().config, (Config{{"width", 4}}));
  ASSERT_EQ(files_set_aside().size(), 1);
  EXPECT_TRUE(File::open(files_set_aside()[0]).read() == damaged);
  EXPECT_TRUE(store.find_binary("b"));  // It had the old file open.
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr(files_set_aside()[0])));
}

TEST_F(StoreFaults, KeepsTheWinnersBeyondADamagedPageOrRow) {
  store.put_winner({.key = key("8")});
  run_sql(path, R"(
    WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 1999)
    INSERT INTO winners (kernel, bucket, device, threads, config)
      SELECT printf('%08x', i * 2654435761 % 4294967296), '', '', 0, iif(i, 'a=1', 'a=x') FROM n)");
  fs::resize_file(path, fs::file_size(path) - 4096);
  EXPECT_GT(Store(path).winners().size(), 1800);
}

TEST_F(StoreFaults, SetsAsideAnythingThatOverwritesTheDefaultFile) {
  const ScopedVariable chosen("KERNSMITH_DB", "");
  const ScopedVariable cache("XDG_CACHE_HOME", folder / "cache");
  path = Store::default_path();
  Store user(path);
  put_binary(user, "a");
  std::ofstream(path) << std::string(2000, 'x');
  EXPECT_TRUE(put_binary(user, "b"));
  EXPECT_EQ(files_set_aside().size(), 1);
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("not a database")));
}

TEST_F(StoreFaults, SetsAsideTheFileBehindALink) {
  put_binary(store, "a");
  fs::resize_file(path, 5000);
  fs::create_symlink(path, folder / "link.db");
  Store linked(folder / "link.db");
  EXPECT_TRUE(put_binary(linked, "b"));
  EXPECT_TRUE(store.find_binary("b"));
}

TEST_F(StoreFaults, OfManyProcessesOnlyOneSetsAFileAside) {
  put_binary(store, "a");
  fs::resize_file(path, 5000);
  std::vector<pid_t> children;
  for (int i = 0; i < 16; ++i) {
    children.push_back(start_child([&] { return put_binary(store, std::to_string(i)); }));
  }
  int stored = 0;
  for (const pid_t child : children) stored += succeeded(child);
  EXPECT_GT(stored, 0);
  EXPECT_EQ(store.totals().binaries, stored);
  EXPECT_EQ(files_set_aside().size(), 1);
}

TEST_F(StoreFaults, GoesOnWhenItsFileIsDeletedOrEmptied) {
  put_binary(store, "a");
  fs::remove(path);
  EXPECT_TRUE(put_binary(store, "b"));
  EXPECT_TRUE(Store(path).find_binary("b"));

  fs::resize_file(path, 0);
  EXPECT_FALSE(store.find_binary("b"));
  EXPECT_TRUE(put_binary(store, "c"));
}

TEST_F(StoreFaults, AFlippedBitNeverGivesWrongCodeAndPruningMendsIt) {
  const Binary binary{.code = std::string(6000, 'c'), .ptx = "ptx", .log = "log"};
  store.put_binaries({{{"a", &binary}}});
  store.put_winner({.key = key("8"), .config = {{"width", 4}}, .sizes = {7}});
  store.put_measurement(key("8"), {.config = {{"width", 4}}});
  store.put_jobs({{job("16")}});
  const std::string sound = File::open(path).read();

  std::mt19937 random(1);
  int misses = 0;
  for (int round = 0; round < 100; ++round) {
    // Most of the file is blank. Its header and schema say whose it is, and then it is left alone.
    std::string bytes = sound;
    std::size_t place = 0;
    while (place < 4096 || bytes[place] == 0 || (bytes[place] == 'c' && random() % 32 != 0)) {
      place = random() % bytes.size();
    }
    bytes[place] ^= 1 << random() % 8;
    const std::string copy = folder / std::to_string(round);
    std::ofstream(copy) << bytes;
    fs::permissions(copy, fs::perms::owner_all);

    Store flipped(copy);
    const std::optional<Binary> found = flipped.find_binary("a");
    misses += !found;
    EXPECT_TRUE(!found || found->code + found->ptx == binary.code + binary.ptx) << place;
    prune_store(flipped, {.binary_bytes = 1 << 20, .idle_seconds = 3600});
    EXPECT_THAT(verify_store(flipped), IsEmpty()) << place;
  }
  EXPECT_GT(misses, 10);
}

// Makes SQLite's writes fail, as on a full disk, once some number of them have been made.
class FullDisk {
 public:
  explicit FullDisk(int writes) {
    writes_left = writes;
    for (const char* call : {"pwrite", "pwrite64"}) {
      system_->xSetSystemCall(system_, call, reinterpret_cast<sqlite3_syscall_ptr>(&write));
    }
  }
  FullDisk(const FullDisk&) = delete;
  ~FullDisk() { system_->xSetSystemCall(system_, nullptr, nullptr); }

 private:
  static ssize_t write(int file, const void* bytes, std::size_t count, off_t offset) {
    if (writes_left-- > 0) return pwrite(file, bytes, count, offset);
    errno = ENOSPC;
    return -1;
  }

  static inline std::atomic<int> writes_left = 0;
  sqlite3_vfs* system_ = sqlite3_vfs_find(nullptr);
};

TEST_F(StoreFaults, ADiskThatFillsAtAnyWriteLosesNothing) {
  store.put_winner({.key = key("8")});
  int writes = 0;
  for (bool is_stored = false; !is_stored; ++writes) {
    {
      const FullDisk disk(writes);
      is_stored = put_binary(store, "a", 20'000);
    }
    ASSERT_EQ(store.find_binary("a").has_value(), is_stored);
    ASSERT_TRUE(store.find_winner(key("8")));
    ASSERT_THAT(verify_store(store), IsEmpty());
  }
  EXPECT_GT(writes, 10);
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("full")));
}

TEST_F(StoreFaults, ReadsFromAReadOnlyFolder) {
  put_binary(store, "a");
  run_sql(path, "UPDATE binaries SET used_at = 0");
  fs::permissions(path, static_cast<fs::perms>(0444));
  fs::permissions(folder / ".", static_cast<fs::perms>(0555));
  EXPECT_TRUE(succeeded(start_child([&] {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && seteuid(kNobody) != 0) return false;  // Root may write anywhere.
    return store.find_binary("a") && store.revision() >= 0 && warnings.messages().empty() &&
           !put_binary(store, "b") && store.find_binary("a") && warnings.messages().size() == 1;
  })));
  fs::permissions(folder / ".", fs::perms::owner_all);
}

using SlowStoreFaults = StoreFaults;

TEST_F(SlowStoreFaults, MissesWhileLockedAndThenRecovers) {
  put_binary(store, "a");
  sqlite3* holder = nullptr;
  sqlite3_open(path.c_str(), &holder);
  ASSERT_EQ(sqlite3_exec(holder, "BEGIN EXCLUSIVE", nullptr, nullptr, nullptr), SQLITE_OK);
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(store.find_binary("a"));
  sqlite3_close(holder);
  EXPECT_TRUE(store.find_binary("a"));
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("locked")));
}

}  // namespace
}  // namespace ks::test
