// The host calls as C++ has them, with typed pointers, symbols and kernels.
#ifndef SPVLOAD_HIP_OVERLOADS_H
#define SPVLOAD_HIP_OVERLOADS_H

#include "hip_runtime_api.h"

template <class T> hipError_t hipMalloc(T **pointer, size_t size) { return hipMalloc((void **)pointer, size); }

template <class T> hipError_t hipHostMalloc(T **pointer, size_t size, unsigned flags = 0) {
  return hipHostMalloc((void **)pointer, size, flags);
}

template <class T> hipError_t hipMallocManaged(T **pointer, size_t size, unsigned flags = hipMemAttachGlobal) {
  return hipMallocManaged((void **)pointer, size, flags);
}

// A symbol is given as the variable itself, or as its address. Only a variable is an lvalue.
template <class T> const void *spvload_symbol(const T &variable) { return (const void *)&variable; }
template <class T> const void *spvload_symbol(T *&&address) { return (const void *)address; }

template <class T>
hipError_t hipMemcpyToSymbol(T &&symbol, const void *from, size_t size, size_t offset = 0,
                             hipMemcpyKind kind = hipMemcpyHostToDevice) {
  return hipMemcpyToSymbol(spvload_symbol((T &&)symbol), from, size, offset, kind);
}

template <class T>
hipError_t hipMemcpyFromSymbol(void *to, T &&symbol, size_t size, size_t offset = 0,
                               hipMemcpyKind kind = hipMemcpyDeviceToHost) {
  return hipMemcpyFromSymbol(to, spvload_symbol((T &&)symbol), size, offset, kind);
}

template <class T>
hipError_t hipMemcpyToSymbolAsync(T &&symbol, const void *from, size_t size, size_t offset, hipMemcpyKind kind,
                                  hipStream_t stream = 0) {
  return hipMemcpyToSymbolAsync(spvload_symbol((T &&)symbol), from, size, offset, kind, stream);
}

template <class T>
hipError_t hipMemcpyFromSymbolAsync(void *to, T &&symbol, size_t size, size_t offset, hipMemcpyKind kind,
                                    hipStream_t stream = 0) {
  return hipMemcpyFromSymbolAsync(to, spvload_symbol((T &&)symbol), size, offset, kind, stream);
}

template <class T> hipError_t hipGetSymbolAddress(void **address, T &&symbol) {
  return hipGetSymbolAddress(address, spvload_symbol((T &&)symbol));
}

template <class T> hipError_t hipGetSymbolSize(size_t *size, T &&symbol) {
  return hipGetSymbolSize(size, spvload_symbol((T &&)symbol));
}

template <class Kernel>
hipError_t hipLaunchKernel(Kernel *kernel, dim3 grid, dim3 block, void **parameters,
                           size_t shared_memory = 0, hipStream_t stream = 0) {
  return hipLaunchKernel((const void *)kernel, grid, block, parameters, shared_memory, stream);
}

template <class Kernel>
hipError_t hipLaunchCooperativeKernel(Kernel *kernel, dim3 grid, dim3 block, void **parameters,
                                      unsigned shared_memory, hipStream_t stream) {
  return hipLaunchCooperativeKernel((const void *)kernel, grid, block, parameters, shared_memory, stream);
}

template <class Kernel>
hipError_t hipFuncGetAttributes(hipFuncAttributes *attributes, Kernel *kernel) {
  return hipFuncGetAttributes(attributes, (const void *)kernel);
}

template <class T> hipError_t hipMallocHost(T **pointer, size_t size) { return hipHostMalloc(pointer, size); }

template <class T> hipError_t hipHostAlloc(T **pointer, size_t size, unsigned flags) {
  return hipHostMalloc(pointer, size, flags);
}

template <class T> hipError_t hipMallocAsync(T **pointer, size_t size, hipStream_t stream) {
  return hipMallocAsync((void **)pointer, size, stream);
}

template <class T> hipError_t hipMallocPitch(T **pointer, size_t *pitch, size_t width, size_t height) {
  return hipMallocPitch((void **)pointer, pitch, width, height);
}

template <class T> hipError_t hipHostGetDevicePointer(T **on_device, void *on_host, unsigned flags) {
  return hipHostGetDevicePointer((void **)on_device, on_host, flags);
}

template <class Kernel> hipError_t hipFuncSetAttribute(Kernel *kernel, hipFuncAttribute attribute, int value) {
  return hipFuncSetAttribute((const void *)kernel, attribute, value);
}

template <class Kernel> hipError_t hipFuncSetCacheConfig(Kernel *kernel, hipFuncCache_t choice) {
  return hipFuncSetCacheConfig((const void *)kernel, choice);
}

template <class Kernel>
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Kernel *kernel, int block_size,
                                                        size_t shared_memory) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void *)kernel, block_size, shared_memory);
}

template <class Kernel>
hipError_t hipOccupancyMaxPotentialBlockSize(int *grid_size, int *block_size, Kernel *kernel,
                                             size_t shared_memory = 0, int limit = 0) {
  return hipOccupancyMaxPotentialBlockSize(grid_size, block_size, (const void *)kernel, shared_memory, limit);
}

#endif
