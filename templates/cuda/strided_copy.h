// A whole kernel, which gives a caller's array the strides that a program needs, or the reverse.
// One thread copies one element.

struct StridedCopy {
  char* to;
  const char* from;
  long long elements, element_bytes, axis_count;
  // From the innermost, with strides in bytes. No size is 1, and a tensor has up to 2^48 elements.
  struct {
    long long size, to_stride, from_stride;
  } axes[48];
};

template <class Word>
__device__ void copy_word(char* to, const char* from) {
  *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
}

// NOLINTNEXTLINE(misc-definitions-in-headers): nothing includes this file.
extern "C" __global__ void kernsmith_kernel(const StridedCopy copy) {
  long long rest = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (rest >= copy.elements) return;
  char* to = copy.to;
  const char* from = copy.from;
  for (int axis = 0; axis < copy.axis_count; ++axis) {
    const long long position = rest % copy.axes[axis].size;
    rest /= copy.axes[axis].size;
    to += position * copy.axes[axis].to_stride;
    from += position * copy.axes[axis].from_stride;
  }
  if (copy.element_bytes == 1) copy_word<char>(to, from);
  if (copy.element_bytes == 2) copy_word<short>(to, from);
  if (copy.element_bytes == 4) copy_word<int>(to, from);
  if (copy.element_bytes == 8) copy_word<long long>(to, from);
}
