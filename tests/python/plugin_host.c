/* usage: plugin_host LIBRARY (compile DESCRIPTOR | load BUNDLE)
 *
 * A C program that opens Kernsmith as a plugin, and so shares none of its libraries. It runs a
 * program on 4096 x 4096 ones, and prints the last result.
 */

#include <dlfcn.h>
#include <kernsmith/c_api.h>
#include <stdio.h>
#include <string.h>

#define CALL(function, ...) ((__typeof__(function)*)dlsym(library, #function))(__VA_ARGS__)

enum { kSide = 4096, kCount = kSide * kSide };

static _Alignas(256) float x[kCount], y[kCount];

int main(int argc, char** argv) {
  void* const library = argc == 4 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library) return 2;
  for (int i = 0; i < kCount; ++i) x[i] = 1;

  const kernsmith_compile_options options = {.struct_size = sizeof options, .device = "cpu"};
  kernsmith_program* program = NULL;
  kernsmith_status status =
      strcmp(argv[2], "load") == 0
          ? CALL(kernsmith_program_load_file, argv[3], "cpu", &program)
          : CALL(kernsmith_program_compile, argv[3], strlen(argv[3]), &options, &program);

  const int64_t shape[] = {kSide, kSide};
  const kernsmith_tensor input = {x, KERNSMITH_FLOAT32, 2, shape, NULL};
  const kernsmith_tensor output = {y, KERNSMITH_FLOAT32, 2, shape, NULL};
  const kernsmith_call call = {.struct_size = sizeof call,
                               .inputs = &input,
                               .input_count = 1,
                               .outputs = &output,
                               .output_count = 1};
  if (status == KERNSMITH_OK) status = CALL(kernsmith_program_run, program, &call);
  if (status != KERNSMITH_OK) {
    fprintf(stderr, "%s\n", CALL(kernsmith_last_error));
    return 1;
  }
  printf("%f\n", y[kCount - 1]);
  return 0;
}
