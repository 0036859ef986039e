// The host calls that are other calls under another name, or a few of them in a row.
// Only hip_runtime_api.h includes this.
#ifndef SPVLOAD_HIP_ALIASES_H
#define SPVLOAD_HIP_ALIASES_H

#define SPVLOAD_CALL static inline hipError_t
#define SPVLOAD_STREAM hipStream_t stream SPVLOAD_DEFAULT(0)

SPVLOAD_CALL spvload_and_wait(hipError_t status, hipStream_t stream) {
  return status == hipSuccess ? hipStreamSynchronize(stream) : status;
}

SPVLOAD_CALL hipDriverGetVersion(int *version) { return hipRuntimeGetVersion(version); }
SPVLOAD_CALL hipDeviceComputeCapability(int *major_number, int *minor_number, hipDevice_t device) {
  hipError_t status = hipDeviceGetAttribute(major_number, hipDeviceAttributeComputeCapabilityMajor, device);
  if (status != hipSuccess) return status;
  return hipDeviceGetAttribute(minor_number, hipDeviceAttributeComputeCapabilityMinor, device);
}

SPVLOAD_CALL hipMallocHost(void **pointer, size_t size) { return hipHostMalloc(pointer, size, 0); }
SPVLOAD_CALL hipHostAlloc(void **pointer, size_t size, unsigned flags) { return hipHostMalloc(pointer, size, flags); }
SPVLOAD_CALL hipFreeHost(void *pointer) { return hipHostFree(pointer); }
// There are no pools: the memory is there at once, and freeing it waits for the device.
SPVLOAD_CALL hipMallocAsync(void **pointer, size_t size, hipStream_t stream) {
  unsigned flags;
  hipError_t status = hipStreamGetFlags(stream, &flags);
  return status == hipSuccess ? hipMalloc(pointer, size) : status;
}
SPVLOAD_CALL hipFreeAsync(void *pointer, hipStream_t stream) {
  hipError_t status = hipStreamSynchronize(stream);
  return status == hipSuccess ? hipFree(pointer) : status;
}

SPVLOAD_CALL hipMemcpyWithStream(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t stream) {
  return spvload_and_wait(hipMemcpyAsync(to, from, size, kind, stream), stream);
}
SPVLOAD_CALL hipMemcpyHtoDAsync(hipDeviceptr_t to, const void *from, size_t size, hipStream_t stream) {
  return hipMemcpyAsync(to, from, size, hipMemcpyDefault, stream);
}
SPVLOAD_CALL hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
  return hipMemcpyAsync(to, from, size, hipMemcpyDefault, stream);
}
SPVLOAD_CALL hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
  return hipMemcpyAsync(to, from, size, hipMemcpyDefault, stream);
}
SPVLOAD_CALL hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t size,
                                SPVLOAD_STREAM) {
  int is_direct;
  hipError_t status = hipDeviceCanAccessPeer(&is_direct, to_device, from_device);
  return status == hipSuccess ? hipMemcpyAsync(to, from, size, hipMemcpyDefault, stream) : status;
}
SPVLOAD_CALL hipMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t size) {
  int current = 0, ends[2], end;
  hipError_t status = hipGetDevice(&current);
  ends[0] = to_device, ends[1] = from_device;
  // The copy must come after the work of both devices, so wait for each.
  for (end = 0; end < 2 && status == hipSuccess; end++) status = spvload_and_wait(hipSetDevice(ends[end]), 0);
  (void)hipSetDevice(current);
  return status == hipSuccess ? hipMemcpy(to, from, size, hipMemcpyDefault) : status;
}

SPVLOAD_CALL hipMemsetD8(hipDeviceptr_t to, unsigned char value, size_t count) { return hipMemset(to, value, count); }
SPVLOAD_CALL hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count, SPVLOAD_STREAM) {
  return hipMemsetAsync(to, value, count, stream);
}
SPVLOAD_CALL hipMemsetD16(hipDeviceptr_t to, unsigned short value, size_t count) {
  return spvload_and_wait(hipMemsetD16Async(to, value, count, 0), 0);
}
SPVLOAD_CALL hipMemsetD32(hipDeviceptr_t to, int value, size_t count) {
  return spvload_and_wait(hipMemsetD32Async(to, value, count, 0), 0);
}

static inline hipExtent make_hipExtent(size_t width, size_t height, size_t depth) {
  hipExtent extent = {width, height, depth};
  return extent;
}
static inline hipPitchedPtr make_hipPitchedPtr(void *pointer, size_t pitch, size_t width, size_t height) {
  hipPitchedPtr pitched = {pointer, pitch, width, height};
  return pitched;
}
SPVLOAD_CALL hipMalloc3D(hipPitchedPtr *pitched, hipExtent extent) {
  size_t rows = extent.depth && extent.height > SIZE_MAX / extent.depth ? SIZE_MAX : extent.height * extent.depth;
  if (!pitched) return hipMallocPitch(0, 0, 0, 0);
  *pitched = make_hipPitchedPtr(0, 0, extent.width, extent.height);
  return hipMallocPitch(&pitched->ptr, &pitched->pitch, extent.width, rows);
}

// All streams have one priority. HIP clamps a priority to the device's range, so any value is accepted.
SPVLOAD_CALL hipStreamCreateWithPriority(hipStream_t *stream, unsigned flags, int priority) {
  return (void)priority, hipStreamCreateWithFlags(stream, flags);
}

SPVLOAD_CALL hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, hipFunction_t function, int block_size,
                                                                size_t shared_memory) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, block_size, shared_memory);
}
SPVLOAD_CALL hipModuleOccupancyMaxPotentialBlockSize(int *grid_size, int *block_size, hipFunction_t function,
                                                     size_t shared_memory, int limit) {
  return hipOccupancyMaxPotentialBlockSize(grid_size, block_size, function, shared_memory, limit);
}

#undef SPVLOAD_STREAM
#undef SPVLOAD_CALL

#endif
