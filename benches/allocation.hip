// Prints the seconds that an allocate-and-free pair and a hipMemGetInfo take: first alone, then
// beside 3,000 idle streams and 100,000 allocations.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <chrono>
#include <vector>

void check(hipError_t status) {
  if (status != hipSuccess) fprintf(stderr, "%s\n", hipGetErrorName(status)), exit(1);
}

template <class Work> void print_median(Work work) {
  std::vector<double> times;
  for (int batch = 0; batch < 201; batch++) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 100; i++) work();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / 100);
  }
  std::sort(times.begin(), times.end());
  printf("%g\n", times[times.size() / 2]);
}

int main() {
  void *pointer;
  size_t available, total;
  auto pair = [&] { check(hipMalloc(&pointer, 1024)), check(hipFree(pointer)); };
  auto ask = [&] { check(hipMemGetInfo(&available, &total)); };
  print_median(pair), print_median(ask);
  for (int i = 0; i < 3000; i++) {
    hipStream_t stream;
    check(hipStreamCreate(&stream));
    check(hipMalloc(&pointer, 4)), check(hipMemsetAsync(pointer, 0, 4, stream)), check(hipFree(pointer));
  }
  print_median(pair);
  for (int i = 0; i < 100000; i++) check(hipHostMalloc(&pointer, 4));
  print_median(ask);
}
