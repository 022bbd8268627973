/* Unpacks and scales 4-bit weights with the C API.
 *
 *   cc dequantize.c $(pkg-config --cflags --libs kernsmith) -o dequantize
 *   ./dequantize [cpu | cuda | sim] [BUNDLE]
 */

#include <kernsmith/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char descriptor[] =
    "{\"version\": 1, \"name\": \"dequantize\","
    " \"dims\": {\"rows\": {\"min\": 1, \"opt\": 4096, \"max\": 65536}},"
    " \"inputs\": ["
    "  {\"name\": \"packed\", \"dtype\": \"uint8\", \"shape\": [\"rows\", 4]},"
    "  {\"name\": \"scale\", \"dtype\": \"float32\", \"shape\": [\"rows\", 1]}],"
    " \"ops\": ["
    "  {\"out\": \"codes\", \"op\": \"unpack_bits\", \"in\": [\"packed\"], \"bits\": 4},"
    "  {\"out\": \"levels\", \"op\": \"cast\", \"in\": [\"codes\"], \"dtype\": \"float32\"},"
    "  {\"out\": \"centred\", \"op\": \"sub\", \"in\": [\"levels\", 8]},"
    "  {\"out\": \"weights\", \"op\": \"mul\", \"in\": [\"centred\", \"scale\"]}],"
    " \"outputs\": [\"weights\"]}";

static void check(kernsmith_status status) {
  if (status == KERNSMITH_OK) return;
  fprintf(stderr, "%s\n", kernsmith_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  const char* device = argc > 1 ? argv[1] : NULL;
  kernsmith_program* program;
  if (argc > 2) {
    check(kernsmith_program_load_file(argv[2], device, &program));
  } else {
    const kernsmith_compile_options options = {.struct_size = sizeof options, .device = device};
    check(kernsmith_program_compile(descriptor, strlen(descriptor), &options, &program));
  }

  /* An engine would pass its own memory. A buffer serves on any device. */
  const uint8_t codes[2][4] = {{0x10, 0x32, 0x54, 0x76}, {0x98, 0xba, 0xdc, 0xfe}};
  const float scales[2] = {1.0F, 0.5F};
  kernsmith_buffer *packed, *scale, *weights;
  check(kernsmith_buffer_create(device, sizeof codes, &packed));
  check(kernsmith_buffer_create(device, sizeof scales, &scale));
  check(kernsmith_buffer_write(packed, codes, sizeof codes));
  check(kernsmith_buffer_write(scale, scales, sizeof scales));

  const int64_t packed_shape[] = {2, 4};
  const int64_t scale_shape[] = {2, 1};
  const kernsmith_tensor inputs[] = {
      {kernsmith_buffer_data(packed), KERNSMITH_UINT8, 2, packed_shape, NULL},
      {kernsmith_buffer_data(scale), KERNSMITH_FLOAT32, 2, scale_shape, NULL},
  };
  kernsmith_call call = {.struct_size = sizeof call, .inputs = inputs, .input_count = 2};

  kernsmith_tensor_info layout = {.struct_size = sizeof layout};
  check(kernsmith_program_output(program, 0, &call, &layout));
  check(kernsmith_buffer_create(device, layout.bytes, &weights));
  const kernsmith_tensor output = {kernsmith_buffer_data(weights), layout.dtype, layout.rank,
                                   layout.shape, layout.strides};
  call.outputs = &output;
  call.output_count = 1;
  check(kernsmith_program_run(program, &call));
  check(kernsmith_program_synchronize(program, NULL));

  float values[16];
  check(kernsmith_buffer_read(weights, values, sizeof values));
  for (int i = 0; i < 16; ++i) printf("%g ", values[i]);
  kernsmith_program_info info = {.struct_size = sizeof info};
  check(kernsmith_program_describe(program, &info));
  printf("\non %s: %d kernel, %d compiled, %d from the store\n", info.device, info.kernels,
         info.compiles, info.cache_hits);

  kernsmith_buffer_destroy(weights);
  kernsmith_buffer_destroy(scale);
  kernsmith_buffer_destroy(packed);
  kernsmith_program_destroy(program);
  return 0;
}
