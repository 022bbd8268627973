// Unpacks and scales 4-bit weights with the C++ API.
//
//   example-dequantize [cpu | cuda | sim] [BUNDLE]

#include <kernsmith/builder.h>
#include <kernsmith/kernsmith.h>

#include <array>
#include <cstdint>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

static std::string dequantize() {
  using kernsmith::DType;
  kernsmith::Builder b("dequantize");
  const auto rows = b.dim("rows", 1, 4096, 65536);
  const auto packed = b.input("packed", DType::UInt8, {rows, 4});
  const auto scale = b.input("scale", DType::Float32, {rows, 1});
  const auto codes = b.op("unpack_bits", {packed}, {{"bits", 4}});
  const auto levels = b.op("cast", {codes}, {{"dtype", DType::Float32}});
  b.output("weights", b.op("mul", {b.op("sub", {levels, 8}), scale}));
  return b.descriptor();
}

int main(int argc, char** argv) try {
  const std::string device = argc > 1 ? argv[1] : "";
  const kernsmith::Program program = argc > 2
                                         ? kernsmith::Program::load(argv[2], device)
                                         : kernsmith::Program(dequantize(), {.device = device});

  // An engine would pass its own memory. A Buffer serves on any device.
  const std::array<std::uint8_t, 8> codes = {0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe};
  const std::array<float, 2> scales = {1.0F, 0.5F};
  kernsmith::Buffer packed(program.device(), sizeof codes);
  kernsmith::Buffer scale(program.device(), sizeof scales);
  packed.write(codes.data(), sizeof codes);
  scale.write(scales.data(), sizeof scales);

  const std::array<std::int64_t, 2> packed_shape = {2, 4};
  const std::array<std::int64_t, 2> scale_shape = {2, 1};
  const std::array<kernsmith::TensorView, 2> inputs = {{
      {packed.data(), kernsmith::DType::UInt8, packed_shape},
      {scale.data(), kernsmith::DType::Float32, scale_shape},
  }};

  const kernsmith::TensorLayout layout = program.output_layouts(inputs).front();
  const kernsmith::Buffer weights(program.device(), layout.bytes);
  program.run(inputs, std::array{layout.view(weights.data())});
  program.synchronize();

  std::vector<float> values(layout.bytes / sizeof(float));
  weights.read(values.data(), layout.bytes);
  for (const float value : values) std::cout << value << ' ';
  const kernsmith::Counters counters = program.counters();
  std::cout << "\non " << program.device() << ": " << counters.kernels << " kernel, "
            << counters.compiles << " compiled, " << counters.cache_hits << " from the store\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
