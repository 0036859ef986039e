// Memory that a second process sees. The program starts itself as that process.
#include <sys/wait.h>

#include <string>

#include "common.h"

__global__ void twice(int *cell) { *cell *= 2; }

static char **arguments;
static const hipMemAllocationProp properties = {
    hipMemAllocationTypePinned, hipMemHandleTypePosixFileDescriptor, {hipMemLocationTypeDevice, 0}, nullptr, {}};

void second_process(const std::string &line) { OK(system((arguments[0] + (" " + line)).c_str())); }

void ipc() {
  int *cells = zeros<int>(5000), value = 21;
  hipIpcMemHandle_t handle;
  OK(hipMemcpy(cells + 4000, &value, 4, hipMemcpyHostToDevice));
  OK(hipIpcGetMemHandle(&handle, cells));
  FILE *file = fopen("handle", "wb");
  fwrite(&handle, sizeof handle, 1, file), fclose(file);
  second_process("open_handle");
  twice<<<1, 1>>>(cells + 4000);
  EQUAL(fetch(cells + 4000), 84);

  int descriptors = open_descriptors();
  OK(hipFree(cells));
  EQUAL(open_descriptors(), descriptors - 1);
  FAILS(hipIpcOpenMemHandle((void **)&cells, handle, 1), hipErrorInvalidValue);
  FAILS(hipIpcOpenMemHandle((void **)&cells, {}, 1), hipErrorInvalidValue);
  FAILS(hipIpcGetMemHandle(&handle, &value), hipErrorInvalidValue);
}

void open_handle() {
  int *cells;
  OK(hipIpcOpenMemHandle((void **)&cells, *(hipIpcMemHandle_t *)read_guarded("handle", nullptr), 1));
  twice<<<1, 1>>>(cells + 4000);
  EQUAL(fetch(cells + 4000), 42);
  OK(hipIpcCloseMemHandle(cells));
  FAILS(hipIpcCloseMemHandle(cells), hipErrorInvalidValue);
}

size_t granularity() {
  size_t size;
  OK(hipMemGetAllocationGranularity(&size, &properties, hipMemAllocationGranularityMinimum));
  return size;
}

int *map(hipMemGenericAllocationHandle_t handle) {
  void *start;
  hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  OK(hipMemAddressReserve(&start, granularity(), 0, nullptr, 0));
  OK(hipMemMap(start, granularity(), 0, handle, 0));
  FAILS(hipMemMap(start, granularity(), 0, handle, 0), hipErrorInvalidValue);
  OK(hipMemSetAccess(start, granularity(), &access, 1));
  OK(hipMemRelease(handle));
  return (int *)start;
}

void unmap(int *start) {
  FAILS(hipMemAddressFree(start, granularity()), hipErrorInvalidValue);
  OK(hipMemUnmap(start, granularity()));
  OK(hipMemAddressFree(start, granularity()));
}

void virtual_memory() {
  hipMemGenericAllocationHandle_t handle;
  int descriptor;
  OK(hipMemCreate(&handle, granularity(), &properties, 0));
  OK(hipMemExportToShareableHandle(&descriptor, handle, hipMemHandleTypePosixFileDescriptor, 0));
  int *cell = map(handle);
  OK(hipMemset(cell, 1, 4));
  second_process("import " + std::to_string(descriptor));
  EQUAL(fetch(cell), 0x02020202);

  hipIpcMemHandle_t wrong;
  FAILS(hipIpcGetMemHandle(&wrong, cell), hipErrorInvalidValue);
  printf("the virtual pointer is %p\n", cell);
  unmap(cell);
}

void import() {
  hipMemGenericAllocationHandle_t handle;
  OK(hipMemImportFromShareableHandle(&handle, (void *)atol(arguments[2]), hipMemHandleTypePosixFileDescriptor));
  int *cell = map(handle);
  twice<<<1, 1>>>(cell);
  LAUNCHED;
  unmap(cell);
}

void everything() { ipc(), virtual_memory(); }

void unsupported() {
  hipIpcMemHandle_t handle;
  void *start;
  FAILS(hipIpcGetMemHandle(&handle, zeros<int>()), hipErrorNotSupported);
  FAILS(hipMemAddressReserve(&start, 1 << 20, 0, nullptr, 0), hipErrorNotSupported);
}

int main(int, char **given) {
  arguments = given;
  CASE(everything);
  CASE(open_handle);
  CASE(import);
  CASE(unsupported);
  return 2;
}
