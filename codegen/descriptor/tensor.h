#pragma once

#include <deque>

#include "codegen/descriptor/layout.h"
#include "codegen/descriptor/value.h"

namespace ks::descriptor {

class Memory;
struct Storage;

// What a name in a descriptor stands for: as in PyTorch, a window on a storage that other tensors
// may share. A write gives the storage a new value, which every alias reads from then on.
// The Memory that made it must outlive it.
class Tensor {
 public:
  const Layout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape; }
  int rank() const { return static_cast<int>(layout_.shape.size()); }
  DType dtype() const;

  Value read() const;
  // `value` has this tensor's dtype and shape.
  void write(Value value) const;

  // The alias whose element i is this tensor's element index(i). `index` must be affine.
  Tensor view(Shape shape, const Index& index) const;
  // Empty if the new shape needs a copy.
  std::optional<Tensor> reshape(const Shape& shape) const;
  Tensor as_strided(Layout layout) const;

 private:
  friend class Memory;
  explicit Tensor(Storage& storage);
  Tensor alias(Layout layout, const Index& index) const;
  Value read_fresh_storage() const;
  Value storage_after_writing(Value value) const;

  Storage* storage_;
  Layout layout_;
  Index index_;  // Into the storage's value. Equal to what `layout_` says, with fewer divisions.
};

struct Storage {
  Value value;
  Layout layout;
  bool read_only = false;

  // A view as another dtype has a storage of its own, which follows the tensor that it views.
  std::optional<Tensor> source;
  Storage* root = nullptr;  // At the end of the chain of sources.
  int version = 0;          // The root's counts writes. The others' say when they were up to date.

  // What was last written through a view, which is what that view reads until the next write.
  struct Write {
    Index index;
    Value value;
  };
  std::optional<Write> last_write;
};

// Owns the storages.
class Memory {
 public:
  Tensor allocate(Value value, Layout layout, bool read_only = false);
  Tensor allocate(Value value);  // Contiguous.
  // An alias that reads the same bytes as another dtype. The last size scales to match.
  Tensor reinterpret(const Tensor& tensor, DType dtype);

 private:
  std::deque<Storage> storages_;
};

}  // namespace ks::descriptor
