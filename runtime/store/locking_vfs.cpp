#include "runtime/store/locking_vfs.h"

#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <list>
#include <memory>
#include <vector>

#include "runtime/support/fork.h"

namespace ks::sql {
namespace {

// The bytes that every SQLite locks, in its "lock-byte page".
struct LockRange {
  off_t start;
  off_t length;
};
constexpr LockRange kPendingByte{0x40000000, 1};
constexpr LockRange kReservedByte{kPendingByte.start + 1, 1};
constexpr LockRange kSharedBytes{kPendingByte.start + 2, 510};
constexpr LockRange kWritersBytes{kPendingByte.start, 2};
constexpr LockRange kAllLockBytes{kPendingByte.start, 512};

// SQLite's VFS that takes no locks, which does all the reading and writing.
sqlite3_vfs* plain_vfs() { return sqlite3_vfs_find("unix-none"); }

struct OpenDatabase {
  explicit OpenDatabase(const char* name)
      : path(sqlite3_create_filename(name, "", "", 0, nullptr),
             [](const char* copy) { sqlite3_free_filename(const_cast<char*>(copy)); }) {}

  sqlite3_file* plain() { return reinterpret_cast<sqlite3_file*>(plain_storage.data()); }

  int set_lock(short type, LockRange range) const {
    struct flock lock{.l_type = type, .l_start = range.start, .l_len = range.length};
    if (fcntl(locks, F_OFD_SETLK, &lock) == 0) return SQLITE_OK;
    return errno == EAGAIN || errno == EACCES ? SQLITE_BUSY : SQLITE_IOERR_LOCK;
  }

  bool is_locked_by_another(LockRange range) const {
    struct flock lock{.l_type = F_WRLCK, .l_start = range.start, .l_len = range.length};
    return fcntl(locks, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  }

  bool has_moved() const {
    struct stat opened{};
    struct stat named{};
    return fstat(locks, &opened) != 0 || stat(path.get(), &named) != 0 ||
           opened.st_ino != named.st_ino;
  }

  // Under a lock that keeps others from taking one meanwhile. A read-only file can keep out only
  // writers.
  bool close_if_harmless() {
    if (locks >= 0 && (set_lock(is_writable ? F_WRLCK : F_RDLCK, kAllLockBytes) == SQLITE_BUSY ||
                       is_locked_by_another(kAllLockBytes))) {
      set_lock(F_UNLCK, kAllLockBytes);
      return false;
    }
    if (plain()->pMethods) plain()->pMethods->xClose(plain());
    if (locks >= 0) close(locks);
    return true;
  }

  // A copy, in the form that a VFS expects, since the plain file may outlive its connection.
  std::unique_ptr<const char, void (*)(const char*)> path;
  std::vector<std::byte> plain_storage = std::vector<std::byte>(plain_vfs()->szOsFile);
  int locks = -1;  // A descriptor of our own, since SQLite's is private.
  bool is_writable = false;
  int level = SQLITE_LOCK_NONE;
  bool is_abandoned = false;  // It waits to be closed.
};

ForkSafeMutex databases_mutex;

// Never destroyed, because a static Store may outlast any other static.
std::list<OpenDatabase>& open_databases() {
  static auto& databases = *new std::list<OpenDatabase>;
  return databases;
}

// What could not be closed earlier gets another try.
void abandon(OpenDatabase& database) {
  const std::lock_guard lock(databases_mutex);
  database.is_abandoned = true;
  open_databases().remove_if(
      [](OpenDatabase& each) { return each.is_abandoned && each.close_if_harmless(); });
}

// A child's copy of a descriptor would keep a killed parent's lock alive.
void drop_inherited_databases() {
  for (OpenDatabase& database : open_databases()) {
    if (database.locks >= 0) close(database.locks);
    database.locks = -1;
    database.is_abandoned = false;
  }
}

// What SQLite holds.
struct DatabaseHandle {
  sqlite3_file file;
  OpenDatabase* database;
};

OpenDatabase& database_of(sqlite3_file* file) {
  return *reinterpret_cast<DatabaseHandle*>(file)->database;
}

int raise_lock(sqlite3_file* file, int level) {
  OpenDatabase& database = database_of(file);
  if (database.level >= level) return SQLITE_OK;
  int result = SQLITE_OK;
  if (level == SQLITE_LOCK_SHARED) {
    // A writer that waits for readers holds the pending byte, to keep new ones out.
    result = database.set_lock(F_RDLCK, kPendingByte);
    if (result == SQLITE_OK) result = database.set_lock(F_RDLCK, kSharedBytes);
    database.set_lock(F_UNLCK, kPendingByte);
  } else if (level == SQLITE_LOCK_RESERVED) {
    result = database.set_lock(F_WRLCK, kReservedByte);
  } else {
    if (database.level == SQLITE_LOCK_RESERVED) {
      result = database.set_lock(F_WRLCK, kPendingByte);
      if (result == SQLITE_OK) database.level = SQLITE_LOCK_PENDING;
    }
    if (result == SQLITE_OK) result = database.set_lock(F_WRLCK, kSharedBytes);
  }
  if (result == SQLITE_OK) database.level = level;
  return result;
}

int lower_lock(sqlite3_file* file, int level) {
  OpenDatabase& database = database_of(file);
  if (database.level <= level) return SQLITE_OK;
  const short kept = level == SQLITE_LOCK_SHARED ? F_RDLCK : F_UNLCK;
  if (database.set_lock(kept, kSharedBytes) != SQLITE_OK ||
      database.set_lock(F_UNLCK, kWritersBytes) != SQLITE_OK) {
    return SQLITE_IOERR_UNLOCK;
  }
  database.level = level;
  return SQLITE_OK;
}

int check_reserved_lock(sqlite3_file* file, int* is_reserved) {
  const OpenDatabase& database = database_of(file);
  *is_reserved =
      database.level > SQLITE_LOCK_SHARED || database.is_locked_by_another(kReservedByte);
  return SQLITE_OK;
}

template <auto Method, typename... Arguments>
int pass_on(sqlite3_file* file, Arguments... arguments) {
  sqlite3_file* const plain = database_of(file).plain();
  return (plain->pMethods->*Method)(plain, arguments...);
}

int control_file(sqlite3_file* file, int request, void* argument) {
  if (request != SQLITE_FCNTL_HAS_MOVED) {
    return pass_on<&sqlite3_io_methods::xFileControl>(file, request, argument);
  }
  // SQLite then writes no journal, which would be taken for that of the file's successor.
  *static_cast<int*>(argument) = database_of(file).has_moved();
  return SQLITE_OK;
}

int close_file(sqlite3_file* file) {
  lower_lock(file, SQLITE_LOCK_NONE);
  abandon(database_of(file));
  return SQLITE_OK;
}

constexpr sqlite3_io_methods kLockingMethods{
    .iVersion = 1,
    .xClose = close_file,
    .xRead = pass_on<&sqlite3_io_methods::xRead>,
    .xWrite = pass_on<&sqlite3_io_methods::xWrite>,
    .xTruncate = pass_on<&sqlite3_io_methods::xTruncate>,
    .xSync = pass_on<&sqlite3_io_methods::xSync>,
    .xFileSize = pass_on<&sqlite3_io_methods::xFileSize>,
    .xLock = raise_lock,
    .xUnlock = lower_lock,
    .xCheckReservedLock = check_reserved_lock,
    .xFileControl = control_file,
    .xSectorSize = pass_on<&sqlite3_io_methods::xSectorSize>,
    .xDeviceCharacteristics = pass_on<&sqlite3_io_methods::xDeviceCharacteristics>};

int open_file(sqlite3_vfs* /*vfs*/, const char* path, sqlite3_file* file, int flags,
              int* granted) noexcept {
  sqlite3_vfs* const plain = plain_vfs();
  if (!(flags & SQLITE_OPEN_MAIN_DB)) return plain->xOpen(plain, path, file, flags, granted);

  std::unique_lock lock(databases_mutex);
  OpenDatabase& database = open_databases().emplace_back(path);
  struct stat before{};
  struct stat after{};
  stat(path, &before);
  int opened_as = 0;
  int result = plain->xOpen(plain, database.path.get(), database.plain(), flags, &opened_as);
  if (result == SQLITE_OK) {
    database.is_writable = (opened_as & SQLITE_OPEN_READWRITE) != 0;
    database.locks = open(path, (database.is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    // Both descriptors must be of one file.
    if (fstat(database.locks, &after) != 0 || after.st_ino != before.st_ino) {
      result = SQLITE_CANTOPEN;
    }
  }
  lock.unlock();

  if (granted) *granted = opened_as;
  *reinterpret_cast<DatabaseHandle*>(file) = {{result == SQLITE_OK ? &kLockingMethods : nullptr},
                                              &database};
  if (result != SQLITE_OK) abandon(database);
  return result;
}

}  // namespace

const char* locking_vfs() {
  static const sqlite3_vfs& registered = *[] {
    auto* const vfs = new sqlite3_vfs(*plain_vfs());
    // A process may have several copies of Kernsmith that share an SQLite.
    vfs->zName = sqlite3_mprintf("kernsmith-%p", static_cast<void*>(vfs));
    vfs->szOsFile = std::max<int>(vfs->szOsFile, sizeof(DatabaseHandle));
    vfs->xOpen = open_file;
    sqlite3_vfs_register(vfs, 0);
    open_databases();
    pthread_atfork(nullptr, nullptr, drop_inherited_databases);
    return vfs;
  }();
  return registered.zName;
}

}  // namespace ks::sql
