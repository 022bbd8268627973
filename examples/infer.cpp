// Runs any module of fixed sizes that Python has exported, such as an image classifier:
//
//   kernsmith.export(model, (image,), "model")
//
//   example-infer FOLDER DEVICE < inputs > outputs
//
// Both streams hold the tensors' bytes, one tensor after another.

#include <kernsmith/kernsmith.h>

#include <exception>
#include <iostream>
#include <stdexcept>
#include <vector>

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("usage: example-infer FOLDER DEVICE");
  const kernsmith::Program program = kernsmith::Program::load(arguments[1], arguments[2]);

  std::vector<kernsmith::Buffer> buffers;
  const auto allocate = [&](const std::vector<kernsmith::TensorLayout>& layouts) {
    std::vector<kernsmith::TensorView> views;
    for (const auto& layout : layouts)
      views.push_back(layout.view(buffers.emplace_back(program.device(), layout.bytes).data()));
    return views;
  };
  const auto input_layouts = program.input_layouts();
  const auto inputs = allocate(input_layouts);
  const auto output_layouts = program.output_layouts(inputs);
  const auto outputs = allocate(output_layouts);

  auto buffer = buffers.begin();
  for (const auto& layout : input_layouts) {
    std::vector<char> bytes(layout.bytes);
    if (!std::cin.read(bytes.data(), std::ssize(bytes)))
      throw std::invalid_argument("the inputs are too short");
    buffer++->write(bytes.data(), bytes.size());
  }
  program.run(inputs, outputs);
  program.synchronize();
  for (const auto& layout : output_layouts) {
    std::vector<char> bytes(layout.bytes);
    buffer++->read(bytes.data(), bytes.size());
    std::cout.write(bytes.data(), std::ssize(bytes));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
