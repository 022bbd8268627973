// A benchmark's wrong result is noticed.

#include "bench/harness/workload.h"

#include <gtest/gtest.h>

#include "support/devices.h"
#include "support/script.h"

namespace ks::bench {
namespace {

TEST(Workload, ASpotCheckSeesBothEndsOfSmallAndLargeOutputs) {
  for (const std::int64_t rows : {4, 256}) {
    const std::shared_ptr<Device> device = test::shared_device("sim");
    // No result is 0xff.
    const std::string script = "x = input(dtype=uint8, shape=[" + std::to_string(rows) + R"(, 4096])
        y = bitwise_and(x, 127)
        output(y))";
    const Program program(test::from_script(script), device,
                          {.store = test::private_store(), .frozen = true});
    const Workload workload(program.graph(), *device);
    for (const std::int64_t place : {std::int64_t{0}, rows * 4096 - 1}) {
      program.run(workload.call());
      EXPECT_NO_THROW(workload.spot_check());
      device->fill(static_cast<char*>(workload.call().outputs[0].data) + place, 0xff, 1);
      EXPECT_THROW(workload.spot_check(), std::runtime_error) << rows << " rows, at " << place;
    }
  }
}

}  // namespace
}  // namespace ks::bench
