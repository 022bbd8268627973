#include "cli/verbs/db.h"

#include "cli/options/verb.h"

namespace ks::cli {
namespace {

void add_kernels(Verb verb, KernelNames& kernels, Verb::Need need = Verb::Need::Optional) {
  verb.add_operands("KERNEL", kernels, "A descriptor's name, or a kernel's hash from `db list`",
                    need);
}

void add_list(Verb db) {
  Verb verb = db.add_verb("list", "List the winners, and what each model gained");
  add_kernels(verb, verb.runs(db_list).kernels);
}

void add_export(Verb db) {
  Verb verb = db.add_verb("export", "Write the winners as JSON");
  ExportArguments& arguments = verb.runs(db_export);
  add_kernels(verb, arguments.kernels);
  verb.add_option("--output", "F.json", arguments.output, "The file (default: standard output)");
  verb.add_flag("--measurements", arguments.measurements, "Add all that their searches tried");
  verb.add_flag("--jobs", arguments.jobs, "Add the waiting jobs");
}

void add_import(Verb db) {
  Verb verb = db.add_verb("import", "Check exported files, and merge them in");
  verb.add_operands("FILE", verb.runs(db_import).files, "Exports; - is standard input");
}

void add_pin(Verb db) {
  Verb verb = db.add_verb("pin", "Keep winners from being replaced");
  PinArguments& arguments = verb.runs(db_pin);
  add_kernels(verb, arguments.kernels, Verb::Need::Required);
  verb.add_option("--sizes", "N,...", arguments.sizes, "Only the winner that serves these sizes");
  verb.add_option("--set", "PARAM=VALUE", arguments.settings, "Pin another config that was timed");
  verb.add_flag("--undo", arguments.undo, "Let them be replaced again");
}

void add_prune(Verb db) {
  Verb verb = db.add_verb("prune", "Remove what is damaged or unused; winners stay");
  PruneArguments& arguments = verb.runs(db_prune);
  verb.add_option("--max-size", "SIZE", arguments.max_size,
                  "Of the binaries (default: $KERNSMITH_DB_MAX_SIZE, else 1GB)");
  verb.add_option("--unused-for", "TIME", arguments.unused_for,
                  "How long it takes to count as unused (default: 30d)");
}

}  // namespace

void add_db(Verb command) {
  Verb db = command.add_verb("db", "List, share and look after the store of kernels");
  add_list(db);
  add_export(db);
  add_import(db);
  add_pin(db);
  db.add_verb("verify", "Look for damage").runs(db_verify);
  add_prune(db);
}

void add_report(Verb command) {
  Verb verb = command.add_verb("report", "Show what tuning has gained, as one HTML page");
  ReportArguments& arguments = verb.runs(report);
  add_kernels(verb, arguments.kernels);
  verb.add_option("--output", "F.html", arguments.output,
                  "The page (default: kernsmith-report.html)");
}

}  // namespace ks::cli
