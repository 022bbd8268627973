#include "cli/verbs/tune.h"

#include "cli/options/verb.h"

namespace ks::cli {

void add_tune(Verb command) {
  Verb verb = command.add_verb("tune", "Search for the fastest configs and store them");
  TuneArguments& arguments = verb.runs(tune);
  verb.add_operands("FILE", arguments.files, "Descriptors", Verb::Need::Optional);
  verb.add_option("--budget", "TIME", arguments.budget,
                  "The time for all files together (default: 20s), or for each job (10s)");
  verb.add_dims(arguments.dims);
  verb.add_kernels(arguments.kernels);
  verb.add_option("--server", "URL", arguments.server,
                  "Have the kernsmithd at http://HOST:PORT or unix:PATH search");
  verb.add_flag("--pending", arguments.pending, "Do the jobs that programs have left, and no FILE");
  verb.add_flag("--retry", arguments.retry, "With --pending, also those that have failed");
}

}  // namespace ks::cli
