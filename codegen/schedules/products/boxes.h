#pragma once

// Where a block keeps its strips in shared memory, how they get there, and how loads find them.

#include <vector>

#include "codegen/schedules/products/strips.h"

namespace ks {

class Boxes {
 public:
  // For a block that is `warps` wide, and a stretch of so many rounds. `tile` must outlive it.
  Boxes(const WarpTile& tile, const std::vector<Strips>& all, const DimValues& sizes, int warps,
        int stretch);

  int stage_bytes() const { return stage_bytes_; }  // Of one stage of a warp's ring.
  int stretch_bytes() const { return stretch_bytes_; }

  // The calls of the templates' BoxCopier `copy`, for a round or for a stretch of `units` more.
  Code copies(KernelWriter& writer, bool of_stretch) const;
  // Declares each buffer anew as its box, for functors whose layout is relocated().
  Code views(KernelWriter& writer) const;
  // `own` is the column of a layout along K.
  Layout relocated(Layout layout, int own) const;

 private:
  struct Box {
    Strips strips;
    int owners = 0;
    int chunks = 0;  // Of a strip.
    int lanes = 0;   // That copy it.
    int pitch = 0;
    int place = 0;
  };

  Expr owner(const Box& box) const;
  Expr within_strip(const Box& box, const Expr& offset, int strip) const;
  int strip_of(const Box& box, const Expr& offset, int own) const;
  void avoid_bank_conflicts(Box& box) const;

  const WarpTile& tile_;
  DimValues sizes_;
  int warps_;
  std::vector<Box> boxes_;
  int stage_bytes_ = 0;
  int stretch_bytes_ = 0;
};

}  // namespace ks
