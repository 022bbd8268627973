#include "runtime/bundle/bundle.h"
#include "runtime/bundle/format.h"
#include "targets.h"

void ks::fuzz::bundle_target(std::string_view bytes) {
  // A file that has the magic number is read as it is. Anything else is given a sound header, since
  // no edit would get past the checksum.
  const bool is_file = bundle_format::has_magic(bytes);
  const Bundle bundle = parse_bundle(is_file ? std::string(bytes) : bundle_format::seal(bytes));
  try {
    const std::string written = write_bundle(bundle);
    ensure(write_bundle(parse_bundle(written)) == written, "a bundle reads as it was written");
  } catch (const std::invalid_argument& refusal) {
    ensure(false, refusal.what());
  }
}
