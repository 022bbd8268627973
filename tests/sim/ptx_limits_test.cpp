// Calls are inlined, so short PTX can ask for any depth or size of kernel.
#include <gmock/gmock.h>

#include "client/client.h"

namespace ks::sim {
namespace {

// Each function calls the one before it `calls` times. The first does nothing, at some length.
std::string chain_of_calls(int functions, int calls) {
  std::string ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.func f0() { ";
  for (int i = 0; i < 1000; ++i) ptx += "{} ";
  ptx += "}\n";
  for (int i = 1; i <= functions; ++i) {
    ptx += i < functions ? ".func f" + std::to_string(i) + "() { " : ".entry k() { ";
    for (int call = 0; call < calls; ++call) ptx += "call f" + std::to_string(i - 1) + "; ";
    ptx += "}\n";
  }
  return ptx;
}

TEST(SimLimits, InliningIsBounded) {
  Client client(90);
  const auto refusal = [&](const std::string& ptx) -> std::string {
    try {
      client.load(ptx);
    } catch (const std::exception& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_EQ(refusal(chain_of_calls(100, 1)), "");
  EXPECT_THAT(refusal(chain_of_calls(20'000, 1)), testing::HasSubstr("nested too deeply"));
  EXPECT_THAT(refusal(chain_of_calls(60, 2)), testing::HasSubstr("too large"));
}

}  // namespace
}  // namespace ks::sim
