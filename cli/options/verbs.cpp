#include "cli/options/verb.h"
#include "cli/verbs/write_bundle.h"

namespace ks::cli {
namespace {

void add_run(Verb command) {
  Verb verb = command.add_verb("run", "Run a descriptor or a bundle");
  RunArguments& arguments = verb.runs(run);
  verb.add_operand("FILE", arguments.file,
                   "A descriptor, a bundle, or a folder from `kernsmith.export`");
  verb.add_option("--input", "NAME=FILE", arguments.inputs,
                  "Read an input from a .npy file, or from FILE:TENSOR of a .gguf, .safetensors, "
                  ".npz or a checkpoint's index; the others get generated data");
  verb.add_option("--output", "NAME=F.npy", arguments.outputs,
                  "Write an output, or an updated input");
  verb.add_dims(arguments.dims);
  verb.add_kernels(arguments.kernels);
  verb.add_flag("--check", arguments.check, "Compare the results with the reference interpreter's");
}

void add_emit(Verb command) {
  Verb verb = command.add_verb("emit", "Print generated code; needs no device");
  EmitArguments& arguments = verb.runs(emit);
  verb.add_operand("FILE", arguments.file, "A descriptor");
  verb.add_option("--arch", "ARCH", arguments.arch,
                  "cpu or sm_XX (default: that of --device, else sm_90)");
  verb.add_option("--format", "FORMAT", arguments.format, "source (the default), ptx or cubin");
  verb.add_option("--set", "PARAM=VALUE", arguments.settings, "Change the config");
  verb.add_option("--kernel", "N|F.json", arguments.kernels,
                  "Only this kernel, counting from 0, or a kernel of your own");
  verb.add_dims(arguments.dims);
}

void add_explain(Verb command) {
  Verb verb = command.add_verb("explain", "Show how a descriptor becomes kernels");
  ExplainArguments& arguments = verb.runs(explain);
  verb.add_operand("FILE", arguments.file, "A descriptor");
  verb.add_kernels(arguments.kernels);
  verb.add_dims(arguments.dims);
}

void add_bundle_export(Verb command) {
  Verb verb = command.add_verb("export", "Write a bundle that runs with no compiler or store");
  BundleArguments& arguments = verb.runs(export_bundle);
  verb.add_operand("FILE", arguments.file, "A descriptor");
  verb.add_option("--arch", "ARCH[=MODEL]", arguments.architectures,
                  "sm_XX, avx2 or the like, with the winners of MODEL (default: the device)");
  verb.add_kernels(arguments.kernels);
  verb.add_option("--output", "F.ksb", arguments.output, "The bundle (default: FILE's name)");
}

}  // namespace

void add_verbs(Verb command) {
  add_run(command);
  add_tune(command);
  add_emit(command);
  add_explain(command);
  add_bundle_export(command);
  add_report(command);
  add_db(command);
  command.add_verb("doctor", "Check the compilers, the devices and the store").runs(doctor);
}

}  // namespace ks::cli
