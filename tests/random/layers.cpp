#include "layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace ks::test {
namespace {

class LayerMaker {
 public:
  explicit LayerMaker(Dice& dice) : dice_(dice) {}

  Script make() {
    const auto rows = dice_.pick({1, 1, 2, 3, 8, 9, 16, 32});
    script_.push_back(dice_.one_in(6) ? fmt::format("m = dim(min=0, opt={}, max=64)", rows)
                                      : fmt::format("m = dim(min={0}, max={0})", rows));
    x_ = input("{}m, {}", batches_, size_k_);
    const std::string left = left_factor();
    int columns = 0;
    for (auto count = dice_.pick({1, 2, 2, 3, 4}); count > 0; --count) {
      if (columns == 0 || dice_.one_in(4)) columns = dice_.pick({1, 4, 16, 24, 32, 64, size_k_});
      results_.push_back({define("linear({}, {})", left, matrix(columns)), columns});
      if (!batches_.empty() && dice_.one_in(2))
        results_.back().name = define("matmul({}, {})", left, batched_matrix(columns));
    }
    for (auto steps = dice_.between(1, 5); steps > 0 && !results_.empty(); --steps) add_epilogue();
    for (const Result& result : results_) output(result.name);
    if (results_.empty()) output(define("neg({})", x_));
    return script_;
  }

 private:
  struct Result {
    std::string name;
    int columns;
  };

  template <class... Arguments>
  std::string define(fmt::format_string<Arguments...> call, Arguments&&... arguments) {
    std::string name = fmt::format("t{}", script_.size());
    script_.push_back(name + " = " + fmt::format(call, std::forward<Arguments>(arguments)...));
    return name;
  }

  template <class... Arguments>
  std::string input(fmt::format_string<Arguments...> sizes, Arguments&&... arguments) {
    return define("input(dtype={}, shape=[{}])", dtype_,
                  fmt::format(sizes, std::forward<Arguments>(arguments)...));
  }

  void output(const std::string& name) { script_.push_back("output(" + name + ")"); }

  std::string left_factor() {
    switch (dtype_ == "int32" ? 0 : dice_.between(0, 5)) {
      case 1:
        return define("rms_norm({}, {}, normalized_shape=[{}])", x_, input("{}", size_k_), size_k_);
      case 2:
        return define("layer_norm({}, normalized_shape=[{}])", x_, size_k_);
      case 3:
        return define("sub({}, {})", x_, define("amax({}, dim=-1, keepdim=true)", x_));
      case 4: {
        const std::string codes = define("input(dtype=int8, shape=[{}m, {}])", batches_, size_k_);
        return define("mul({}, {})", codes, input("{}m, 1", batches_));
      }
      default:
        if (!dice_.one_in(3)) return x_;
        return define("index_select({}, {}, dim=-2)", input("{}5, {}", batches_, size_k_),
                      define("input(dtype=int64, shape=[m], range=[0, 4])"));
    }
  }

  std::string matrix(int columns) {
    if (dtype_ != "int32" && dice_.one_in(2)) return quantised_matrix(columns);
    if (dice_.one_in(3)) return define("t({})", input("{}, {}", size_k_, columns));
    return input("{}, {}", columns, size_k_);
  }

  // Each of its batch axes may be broadcast.
  std::string batched_matrix(int columns) {
    std::string sizes;
    for (int axis = 0; axis < batch_axes_; ++axis) sizes += dice_.pick({"1, ", "2, "});
    if (dice_.one_in(2)) return input("{}{}, {}", sizes, size_k_, columns);
    return define("transpose({}, dim0=-1, dim1=-2)", input("{}{}, {}", sizes, columns, size_k_));
  }

  std::string quantised_matrix(int columns) {
    if (dice_.one_in(3)) bits_ = dice_.between(1, 8);
    const int group = size_k_ % 32 == 0 ? dice_.pick({8, 32, 32, size_k_}) : 8;
    const auto part = [&](std::string_view dtype, std::int64_t length) {
      return define("input(dtype={}, shape=[{}, {}, {}], constant={})", dtype, columns,
                    size_k_ / group, length, is_constant_);
    };
    const int form = dice_.between(0, 3);
    std::string weights = define("unpack_bits({}, bits={}, signed={})",
                                 part("uint8", group * bits_ / 8), bits_, form == 0);
    if (form == 1) {
      const std::string table =
          define("input(dtype={}, shape=[{}], constant={})", dtype_, 1 << bits_, is_constant_);
      weights = define("index({}, {})", table, define("cast({}, dtype=int64)", weights));
    }
    if (form == 2) weights = define("sub({}, {})", weights, part(dtype_, 1));
    weights = define("mul({}, {})", weights, part(dtype_, 1));
    if (form == 3) weights = define("add({}, {})", weights, part(dtype_, 1));
    return define("reshape({}, shape=[{}, {}])", weights, columns, size_k_);
  }

  // Now and then it stays, for other work to read as well.
  Result take() {
    const auto place = results_.begin() + dice_.between(0, std::ssize(results_) - 1);
    Result result = *place;
    if (!dice_.one_in(4)) results_.erase(place);
    return result;
  }

  void add_epilogue() {
    const auto [name, columns] = take();
    switch (dice_.between(0, 5)) {
      case 0:
        return update_an_input(name, columns);
      case 1:
        return scatter(name, columns);
      case 2:
        if (columns % 2 == 0) return pair_columns(name, columns);
        [[fallthrough]];
      default: {
        const auto other = std::ranges::find(results_, columns, &Result::columns);
        if (other != results_.end()) {
          other->name = define("sub({}, {})", other->name, define("relu({})", name));
        } else {
          results_.push_back({define("add({}, {})", name, input("{}", columns)), columns});
        }
      }
    }
  }

  void update_an_input(const std::string& name, int columns) {
    const std::string target = columns == size_k_ ? x_ : input("{}m, {}", batches_, columns);
    script_.push_back(fmt::format("add_({}, {})", target, name));
    if (dice_.one_in(2)) results_.push_back({target, columns});
  }

  void pair_columns(const std::string& name, int columns) {
    const int distance = dice_.pick({1, columns / 2, columns % 8 == 0 ? columns / 4 : 1});
    const std::string pairs =
        define("unflatten({}, dim=-1, sizes=[{}, 2, {}])", name, columns / 2 / distance, distance);
    const bool rotates = dice_.one_in(2);
    const std::string first = rotates ? pairs : define("select({}, dim=-2, index=0)", pairs);
    const std::string second = rotates ? define("flip({}, dims=[-2])", pairs)
                                       : define("select({}, dim=-2, index=1)", pairs);
    const std::string both = define("sub({}, {})", first, define("relu({})", second));
    results_.push_back({define("flatten({}, start_dim={})", both, batch_axes_ + 1),
                        rotates ? columns : columns / 2});
  }

  // Scatters of one width share their target.
  void scatter(const std::string& name, int columns) {
    std::string& target = targets_[columns];
    if (target.empty()) {
      target = input("{}'m+2', {}", batches_, columns);
      if (dice_.one_in(2)) target = define("cumsum({}, dim=-1, dtype={})", target, dtype_);
    }
    const std::string start = define("input(dtype=int64, shape=[1], range=[0, 2])");
    const std::string index = define("add({}, {})", define("arange(end=m)"), start);
    const std::string written =
        dice_.one_in(2)
            ? define("index_copy{}({}, {}, {}, dim=-2)", dice_.pick({"", "_"}), target, index, name)
            : define("slice_scatter({}, {}, dim=-2, start=1, end='m+1')", target, name);
    output(dice_.one_in(2) ? written : define("neg({})", written));
  }

  Dice& dice_;
  const std::string dtype_ =
      dice_.pick({"float32", "float32", "float32", "bfloat16", "float16", "float64", "int32"});
  const int size_k_ = dice_.pick({32, 40, 64, 64, 96, 256});
  const int batch_axes_ = dice_.pick({0, 0, 0, 1, 2});
  const std::string batches_ = std::string("2, 2, ", 3 * batch_axes_);
  const bool is_constant_ = dice_.one_in(2);
  std::int64_t bits_ = 4;
  std::string x_;
  Script script_;
  std::vector<Result> results_;
  std::map<int, std::string> targets_;  // By their columns.
};

}  // namespace

Script random_layer(Dice& dice) { return LayerMaker(dice).make(); }

}  // namespace ks::test
