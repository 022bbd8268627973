#include "runtime/store/exchange.h"
#include "targets.h"

void ks::fuzz::import_target(std::string_view bytes) {
  const Exchange exchange = parse_exchange(bytes);
  for (const Winner& winner : exchange.winners) {
    ensure(winner.seconds >= 0 && winner.default_seconds >= 0, "times can be compared");
  }
  for (const Job& job : exchange.jobs) ensure(job.descriptor != nullptr, "a job has a descriptor");
}
