// Runs a generated program with HIP or CUDA.
#define NOINLINE __noinline__

#ifdef __HIP__
#define RUNTIME(name) hip##name
template <class T> __device__ void add_narrow(T *cell, T value) { __atomic_fetch_add(cell, value, __ATOMIC_RELAXED); }
#else
#define RUNTIME(name) cuda##name
template <class T> __device__ void add_narrow(T *cell, T value) {
  unsigned *word = (unsigned *)(uintptr_t(cell) & ~uintptr_t(3)), shift = uintptr_t(cell) % 4 * 8, old;
  do old = *(volatile unsigned *)word;
  while (atomicCAS(word, old, old ^ unsigned(T(old >> shift) ^ T((old >> shift) + value)) << shift) != old);
}
#endif

template <class Kernel> int run(Kernel kernel, unsigned width, unsigned height, std::vector<u64> &words, u64 input) {
  static u64 *memory;
  if (!memory && RUNTIME(Malloc)(&memory, 8 * WORDS)) return -1;
  if (RUNTIME(Memset)(memory, 0, 8 * WORDS)) return -2;
  kernel<<<BLOCKS, dim3(width, height)>>>(memory, input);
  int launched = RUNTIME(GetLastError)();
  return launched ? launched : RUNTIME(Memcpy)(words.data(), memory, 8 * WORDS, RUNTIME(MemcpyDeviceToHost));
}
