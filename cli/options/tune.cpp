#include "cli/verbs/tune.h"

#include "cli/options/verb.h"

namespace ks::cli {

void add_tune(Verb command) {
  Verb verb = command.add_verb("tune", "Search for the fastest configs and store them");
  TuneArguments& arguments = verb.runs(tune);
  verb.add_operands("FILE", arguments.files, "Descriptors");
  verb.add_option("--budget", "TIME", arguments.budget,
                  "The time for all files together (default: 20s)");
  verb.add_dims(arguments.dims);
}

}  // namespace ks::cli
