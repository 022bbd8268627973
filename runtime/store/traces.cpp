#include "runtime/store/traces.h"

#include <array>
#include <utility>

#include "runtime/support/digest.h"

namespace ks {
namespace {

std::string trace_key(std::string_view inputs) { return "trace " + digest({inputs}); }

}  // namespace

std::optional<std::string> find_trace(Store& store, std::string_view inputs) {
  std::optional<Binary> row = store.find_binary(trace_key(inputs));
  if (!row) return std::nullopt;
  return std::move(row->code);
}

bool put_trace(Store& store, std::string_view inputs, std::string trace) {
  const Binary row{.code = std::move(trace)};
  return store.put_binaries(std::array{std::pair{trace_key(inputs), &row}});
}

}  // namespace ks
