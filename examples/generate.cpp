// Continues a prompt greedily, with a language model that Python has exported:
//
//   kernsmith.export(kernsmith.from_pretrained("model.gguf"), (), "model")
//
//   example-generate FOLDER DEVICE COUNT TOKEN...
//
// It takes token ids, and prints the next COUNT.

#include <kernsmith/kernsmith.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <iostream>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

// The program's first inputs. The rest are each layer's keys and values, which it updates.
enum Input : std::uint8_t { kTokens, kPositions, kMask };

class Generator {
 public:
  // With room for a prompt and for all that follows it.
  Generator(kernsmith::Program program, std::int64_t prompt, std::int64_t capacity)
      : program_(std::move(program)), capacity_(capacity) {
    for (const auto& layout : program_.input_layouts(dims(capacity - prompt, prompt))) {
      inputs_.emplace_back(program_.device(), layout.bytes);
    }
    const std::vector<std::uint8_t> sees_all(capacity, 1);
    inputs_.at(kMask).write(sees_all.data(), sees_all.size());
  }

  // Adds the tokens to the cache, and gives the likeliest one after them.
  std::int64_t next(const std::vector<std::int64_t>& tokens) {
    std::vector<std::int64_t> positions(tokens.size());
    std::iota(positions.begin(), positions.end(), past_);
    inputs_[kTokens].write(tokens.data(), tokens.size() * sizeof(std::int64_t));
    inputs_[kPositions].write(positions.data(), positions.size() * sizeof(std::int64_t));

    const auto sizes = dims(past_, std::ssize(tokens));
    const std::vector<kernsmith::TensorLayout> layouts = program_.input_layouts(sizes);
    std::vector<kernsmith::TensorView> views;
    for (const auto& layout : layouts) views.push_back(layout.view(inputs_[views.size()].data()));
    if (!output_) prepare_output(program_.output_layouts(views, sizes).front());

    program_.run(views, std::array{output_layout_.view(output_->data())}, {.dims = sizes});
    program_.synchronize();
    output_->read(logits_.data(), output_layout_.bytes);
    past_ += std::ssize(tokens);
    return std::ranges::max_element(logits_) - logits_.begin();
  }

 private:
  // Of the new tokens, only the last one's logits are kept.
  std::array<kernsmith::DimValue, 5> dims(std::int64_t past, std::int64_t added) const {
    return {{{"batch", 1}, {"past", past}, {"new", added}, {"kept", 1}, {"capacity", capacity_}}};
  }

  void prepare_output(const kernsmith::TensorLayout& layout) {
    if (layout.dtype != kernsmith::DType::Float32) {
      throw std::invalid_argument("this example reads float32: give from_pretrained that dtype");
    }
    output_layout_ = layout;
    output_.emplace(program_.device(), layout.bytes);
    logits_.resize(layout.shape.back());
  }

  kernsmith::Program program_;
  std::int64_t capacity_;
  std::int64_t past_ = 0;
  std::vector<kernsmith::Buffer> inputs_;
  kernsmith::TensorLayout output_layout_;
  std::optional<kernsmith::Buffer> output_;
  std::vector<float> logits_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) throw std::invalid_argument("usage: example-generate FOLDER DEVICE COUNT TOKEN...");
  const std::int64_t count = std::stoll(argv[3]);
  std::vector<std::int64_t> tokens;
  for (int k = 4; k < argc; ++k) tokens.push_back(std::stoll(argv[k]));

  const std::int64_t prompt = std::ssize(tokens);
  Generator generator(kernsmith::Program::load(argv[1], argv[2]), prompt, prompt + count);
  for (std::int64_t k = 0; k < count; ++k) {
    tokens = {generator.next(tokens)};
    std::cout << tokens.front() << (k + 1 < count ? ' ' : '\n') << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
