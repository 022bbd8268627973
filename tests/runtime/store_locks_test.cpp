// The store beside another copy of SQLite in its process, which takes the classic locks of POSIX.

#include <fcntl.h>

#include <csignal>

#include "runtime/store/connection.h"
#include "store_fixture.h"

namespace ks::test {
namespace {

constexpr off_t kReservedByte = 0x40000001;  // A writer holds it.

class StoreLocks : public StoreTest {
 protected:
  int begin_a_write() const {
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    struct flock lock{.l_type = F_WRLCK, .l_start = kReservedByte, .l_len = 1};
    if (fcntl(file, F_SETLK, &lock) == 0) return file;
    close(file);
    return -1;
  }

  bool another_process_may_write() const {
    return succeeded(start_child([&] { return begin_a_write() >= 0; }));
  }

  int descriptors_of_the_file() const {
    int count = 0;
    for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
      std::error_code ignored;
      count += fs::equivalent(entry, path, ignored) ? 1 : 0;
    }
    return count;
  }
};

TEST_F(StoreLocks, OursOutlastItsClosingTheFileAndKeepItOutAcrossFork) {
  put_binary(store, "a");
  sql::Database database(path);
  database.transaction([&] {
    EXPECT_EQ(begin_a_write(), -1);
    close(open(path.c_str(), O_RDONLY));
    EXPECT_FALSE(another_process_may_write());
  });
  EXPECT_TRUE(another_process_may_write());
}

TEST_F(StoreLocks, ItsOutlastOurReadingAndClosingAndKeepUsOutAcrossFork) {
  auto ours = std::make_unique<Store>(path);
  put_binary(*ours, "a");
  const int its_file = begin_a_write();
  EXPECT_TRUE(ours->find_binary("a"));
  ours.reset();
  EXPECT_THROW(sql::Database(path).transaction([] {}), sql::Error);
  EXPECT_FALSE(another_process_may_write());

  close(its_file);
  EXPECT_TRUE(Store(path).find_binary("a"));
  EXPECT_EQ(descriptors_of_the_file(), 0);
}

TEST_F(StoreLocks, AKilledWritersForkedChildHoldsNone) {
  std::array<int, 2> until_the_end{};
  ASSERT_EQ(pipe(until_the_end.data()), 0);
  succeeded(start_child([&] {
    put_binary(store, "a");
    std::array<int, 2> has_started{};
    char byte = 0;
    if (pipe(has_started.data()) != 0) return false;
    start_child([&] {
      close(until_the_end[1]);
      return write(has_started[1], &byte, 1) == 1 && read(until_the_end[0], &byte, 1) == 0;
    });
    return read(has_started[0], &byte, 1) == 1 &&
           store.connection().write([](sql::Database&) { raise(SIGKILL); });
  }));
  EXPECT_TRUE(store.find_binary("a"));
  EXPECT_TRUE(another_process_may_write());
  for (const int end : until_the_end) close(end);
}

}  // namespace
}  // namespace ks::test
