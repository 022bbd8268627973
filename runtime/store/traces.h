#pragma once

// What a front end worked out by tracing a model, kept so that the next process need not. Traces
// are rows among the binaries, and so are checked, trusted, layered and evicted as those are.

#include <optional>
#include <string>
#include <string_view>

#include "runtime/store/store.h"

namespace ks {

// `inputs` is any text that states all that the trace depends on.
std::optional<std::string> find_trace(Store& store, std::string_view inputs);
bool put_trace(Store& store, std::string_view inputs, std::string trace);

}  // namespace ks
