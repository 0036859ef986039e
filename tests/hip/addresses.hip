// Device pointers as programs pass them, and the memory behind them.
#include <set>

#include "common.h"

struct Pair { const int *from; int *to; };
__device__ int variable = 5, *kept;

// Mesa 26.1 on the CPU would make a plain load even through the null pointer, as it does in plain OpenCL.
__global__ void add_if_given(int *to, const int *from, int *maybe) { *to += *from + (maybe ? atomicAdd(maybe, 0) : 1000); }
__global__ void copy_in_pair(Pair pair) { *pair.to = *pair.from; }
__global__ void gather(int *const *rows, int *sum) { atomicAdd(sum, *rows[threadIdx.x]); }
__global__ void keep(int *pointer, int **address) { kept = pointer, *address = &variable; }
__global__ void use_kept() { *kept += variable; }
__global__ void distance(const int *one, const int *other, long *out) { *out = other - one; }

void pointers() {
  int *cells = upload<int>({1, 2, 3, 4}), *sum = zeros<int>(), *variable_address;
  add_if_given<<<1, 1>>>(cells + 1, cells + 1, nullptr);
  add_if_given<<<1, 1>>>(cells + 2, cells, cells + 3);
  copy_in_pair<<<1, 1>>>({cells + 2, cells});
  TRUE(fetch(cells) == 8 && fetch(cells + 1) == 1004 && fetch(cells + 2) == 8);

  // The large allocation is in another buffer than the small ones.
  int *far;
  OK(hipMalloc(&far, 40 << 20)), OK(hipMemset(far + (9 << 20), 1, 4));
  OK(hipGetSymbolAddress((void **)&variable_address, variable));
  gather<<<1, 3>>>(upload<int *>({cells + 3, far + (9 << 20), variable_address}), sum);
  EQUAL(fetch(sum), 4 + 0x01010101 + 5);

  int **seen = zeros<int *>();
  keep<<<1, 1>>>(cells + 3, seen);
  use_kept<<<1, 1>>>();
  TRUE(fetch(seen) == variable_address && fetch(cells + 3) == 9);
  long *apart = zeros<long>();
  distance<<<1, 1>>>(cells, cells + 4, apart);
  EQUAL(fetch(apart), 4);
  OK(hipFree(far));
}

void directions() {
  int host = 7, back = 0, other = 0, *one = zeros<int>(), *two = zeros<int>();
  OK(hipMemcpy(one, &host, 4, hipMemcpyDefault)), OK(hipMemcpy(two, one, 4, hipMemcpyDefault));
  OK(hipMemcpy(&back, two, 4, hipMemcpyDefault)), OK(hipMemcpy(&other, &back, 4, hipMemcpyDefault));
  EQUAL(other, 7);
}

void managed_lists() {
  struct Node { Node *next; int value; } *head = nullptr, *node;
  for (int value : {1, 2}) OK(hipMallocManaged(&node, sizeof *node)), *node = {head, value}, head = node;
  for (int round = 1; round <= 2; round++) {
    add_if_given<<<1, 1>>>(&head->value, &head->next->value, &head->next->value);
    OK(hipDeviceSynchronize());
    EQUAL(head->value, round == 1 ? 4 : 8);
    head->next->value++;
  }
  OK(hipMemset(&head->value, 0, 4)), OK(hipDeviceSynchronize());
  EQUAL(head->value, 0);
  OK(hipFree(head->next)), OK(hipFree(head));
}

__global__ void add_at(int *cells, long index) { cells[index]++; }
__global__ void from_integer(uintptr_t address) { ++*(int *)address; }

// With buffer addresses, the driver is told of other memory only for kernels that may reach some.
void declarations() {
  int *cell = zeros<int>(), **table = upload<int *>({cell});
  auto declares = [](auto launch) {
    int64_t before = counted("clSetKernelExecInfo");
    return launch(), counted("clSetKernelExecInfo") > before;
  };
  TRUE(!declares([&] { distance<<<1, 1>>>(cell, cell, zeros<long>()); }));
  TRUE(!declares([&] { add_at<<<1, 1>>>(zeros<int>(), 0); }));
  // A pointer that lies outside its allocation does not tell the driver which one that is.
  TRUE(declares([&] { add_at<<<1, 1>>>(cell - (1l << 36), 1l << 36); }) && fetch(cell) == 1);
  TRUE(declares([&] { gather<<<1, 1>>>(table, cell); }));
  TRUE(declares([&] { copy_in_pair<<<1, 1>>>({cell, cell}); }));
  TRUE(declares([&] { from_integer<<<1, 1>>>(uintptr_t(cell)); }));
  TRUE(declares([&] { keep<<<1, 1>>>(cell, table); }));
}

void everything() { pointers(), directions(), managed_lists(); }

// Freed memory is used again, and all of the device's memory can be had in pieces of any size.
void capacity() {
  size_t total = device_properties().totalGlobalMem;
  void *pointer;
  for (size_t used = 0; used < 3 * total; used += 1 << 30) OK(hipMalloc(&pointer, 1 << 30)), OK(hipFree(pointer));
  for (size_t piece : {size_t(1100) << 20, total / 100, total / 3000}) {
    std::set<void *> held;
    while ((held.size() + 1) * piece < total * 0.95) OK(hipMalloc(&pointer, piece)), TRUE(held.insert(pointer).second);
    for (void *each : held) OK(hipFree(each));
  }
}

int main(int, char **arguments) {
  CASE(everything);
  CASE(capacity);
  CASE(declarations);
  return 2;
}
