#pragma once

namespace ks::sql {

// The name of an SQLite VFS that is safe beside another copy of SQLite in the process, such as
// Python's, and beside anything else that opens the file.
//
// SQLite's own locks belong to the process: two copies cannot see each other's, and closing any
// descriptor of the file drops them all. This one locks the same bytes, but with locks that belong
// to the open file, and closes a file only when that would drop nobody's. It has no write-ahead
// log.
const char* locking_vfs();

}  // namespace ks::sql
