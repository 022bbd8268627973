// What a sound store keeps, finds and evicts.

#include "runtime/store/binaries.h"
#include "store_fixture.h"

namespace ks::test {
namespace {

TEST_F(StoreTest, IsPrivateToItsOwner) {
  const ScopedVariable chosen("KERNSMITH_DB", "");
  const ScopedVariable cache("XDG_CACHE_HOME", folder / "cache");
  ASSERT_TRUE(put_binary(*Store::open(), "a"));
  EXPECT_EQ(fs::status(folder / "cache/kernsmith").permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folder / "cache/kernsmith/kernels.db").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(StoreTest, ReadsVersion1) {
  run_sql(path, File::open(FIXTURES "/store-v1.sql").read());
  fs::permissions(path, fs::perms::owner_all);
  EXPECT_EQ(store.find_binary("a").value().code, std::string("co\0de", 5));

  const Winner winner = store.find_winner(key("1024,64")).value();
  EXPECT_EQ(winner.config, (Config{{"tile", 4096}, {"width", 16}}));
  EXPECT_THAT(winner.sizes, ElementsAre(1000, 64));
  EXPECT_EQ(std::tie(winner.seconds, winner.default_seconds, winner.spread),
            std::tuple(0.25, 0.5, 0.125));
  EXPECT_EQ(std::tie(winner.estimated, winner.pinned, winner.bytes_moved),
            std::tuple(true, false, 77));
  EXPECT_EQ(winner.label + " " + winner.kind + " " + winner.vector_type, "dequant4 map uint8x16");

  const Measurement measurement = store.measurements(key("1024,64")).at(0);
  EXPECT_EQ(measurement.outcome, Measurement::Outcome::TimedOut);
  EXPECT_EQ(measurement.detail, "it hung");
  const Job waiting = store.jobs().at(0);
  EXPECT_EQ(std::tie(waiting.key, *waiting.descriptor, waiting.dims, waiting.device, waiting.uses),
            std::tuple(key("8"), "{}", DimValues{3, 1000}, "cpu", 9));
  EXPECT_THAT(warnings.messages(), IsEmpty());
}

TEST_F(StoreTest, KeepsOneMeasurementOfEachConfigInTheOrderFirstTried) {
  store.put_measurement(key("8"), {.config = {{"width", 4}}, .seconds = 3});
  store.put_measurement(key("8"), {.config = {{"width", 8}}, .seconds = 2});
  store.put_measurement(key("8"), {.config = {{"width", 4}}, .seconds = 1});
  store.put_measurement(key("16"), {.config = {{"width", 4}}, .seconds = 9});
  EXPECT_THAT(store.measurements(key("8")),
              ElementsAre(Field(&Measurement::seconds, 1), Field(&Measurement::seconds, 2)));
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

TEST_F(StoreTest, PastItsCapEvictsTheBinariesThatHaveGoneUnusedLongest) {
  const ScopedVariable cap("KERNSMITH_DB_MAX_SIZE", "100kB");
  store.put_winner({.key = key("8")});
  for (const char* name : {"a", "b", "c", "d"}) put_binary(store, name, 22'000);
  run_sql(path, "UPDATE binaries SET used_at = rowid");
  EXPECT_TRUE(Store(path).find_binary("a"));

  put_binary(store, "e", 22'000);
  EXPECT_FALSE(store.find_binary("b"));
  for (const char* name : {"a", "c", "d", "e"}) EXPECT_TRUE(store.find_binary(name)) << name;

  for (int i = 0; i < 50; ++i) put_binary(store, std::to_string(i), 22'000);
  EXPECT_LE(store.totals().binary_bytes, 100'000);
  EXPECT_LT(fs::file_size(path), 200'000);
  EXPECT_TRUE(store.find_winner(key("8")));
}

TEST_F(StoreTest, FindingABinaryThatWasUsedTodayWritesNothing) {
  put_binary(store, "a");
  run_sql(path, "UPDATE binaries SET used_at = used_at - 3600");
  const std::string before = File::open(path).read();
  EXPECT_TRUE(Store(path).find_binary("a"));
  EXPECT_EQ(File::open(path).read(), before);
}

TEST(Sizes, AreReadInDecimalAndBinaryUnits) {
  EXPECT_EQ(parse_bytes("0"), 0);
  EXPECT_EQ(parse_bytes("1.5GB"), 1'500'000'000);
  EXPECT_EQ(parse_bytes("2 mib"), 2 << 20);
  for (const char* bad : {"", "MB", "-1", "nan", "5 furlongs"}) {
    EXPECT_THROW(parse_bytes(bad), std::invalid_argument) << bad;
  }
}

class BaseTest : public StoreTest {
 protected:
  // `store` is the base.
  Store layered() {
    const ScopedVariable bases("KERNSMITH_BASE_DB", path);
    return Store(folder / "own.db");
  }
};

TEST_F(BaseTest, IsReadAndNeverWritten) {
  put_binary(store, "a");
  run_sql(path, "UPDATE binaries SET used_at = 0");
  store.put_winner({.key = key("8"), .seconds = 1});
  store.put_measurement(key("8"), {.config = {{"width", 4}}, .seconds = 3});
  store.put_measurement(key("8"), {.config = {{"width", 8}}, .seconds = 2});
  const std::string before = File::open(path).read();
  {
    Store user = layered();
    EXPECT_TRUE(user.find_binary("a"));
    EXPECT_TRUE(user.find_winner(key("8"))->from_base);
    EXPECT_TRUE(put_binary(user, "b"));
    user.put_measurement(key("8"), {.config = {{"width", 8}}, .seconds = 1});
    EXPECT_THAT(user.measurements(key("8")),
                ElementsAre(Field(&Measurement::seconds, 1), Field(&Measurement::seconds, 3)));
  }
  EXPECT_EQ(File::open(path).read(), before);
  EXPECT_THAT(warnings.messages(), IsEmpty());
}

TEST_F(BaseTest, YieldsToTheUsersWinnerUnlessOnlyItsOwnIsPinned) {
  Store user = layered();
  for (const bool base_pins : {false, true}) {
    for (const bool user_pins : {false, true}) {
      const TuningKey both = key(std::to_string(2 * base_pins + user_pins));
      store.put_winner({.key = both, .pinned = base_pins});
      user.put_winner({.key = both, .pinned = user_pins});
      EXPECT_EQ(user.find_winner(both)->from_base, base_pins && !user_pins);
    }
  }
  EXPECT_EQ(user.winners_of("kernel").size(), 4);
}

TEST_F(BaseTest, ANewFileInItsPlaceIsSeen) {
  store.put_winner({.key = key("8"), .seconds = 2});
  Store user = layered();
  const std::int64_t before = user.revision();
  Store(folder / "next.db").put_winner({.key = key("8"), .seconds = 1});
  fs::rename(folder / "next.db", path);
  EXPECT_NE(user.revision(), before);
  EXPECT_EQ(user.find_winner(key("8"))->seconds, 1);
}

TEST_F(BaseTest, ThatOthersCanWriteGivesConfigsButNoCode) {
  put_binary(store, "a");
  store.put_winner({.key = key("8")});
  fs::permissions(path, fs::perms::group_write, fs::perm_options::add);
  Store user = layered();
  EXPECT_FALSE(user.find_binary("a"));
  EXPECT_TRUE(user.find_winner(key("8")));
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("KERNSMITH_TRUST_DB")));
}

TEST_F(BaseTest, ThatIsMissingOrDamagedIsLeftSo) {
  Store user = layered();
  EXPECT_FALSE(user.find_binary("a"));
  EXPECT_FALSE(fs::exists(path));

  put_binary(store, "a");
  fs::resize_file(path, 5000);
  EXPECT_FALSE(user.find_binary("a"));
  EXPECT_EQ(fs::file_size(path), 5000);
  EXPECT_GE(user.revision(), 0);
  EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr(path)));
}

}  // namespace
}  // namespace ks::test
