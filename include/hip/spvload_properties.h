// hipDeviceProp_t. The library knows only its start, and the rest is filled here from attributes.
// So it can grow, and a program that is already built keeps its layout.
#ifndef SPVLOAD_HIP_PROPERTIES_H
#define SPVLOAD_HIP_PROPERTIES_H

#include <string.h>

#include "hip_runtime_api.h"

#define SPVLOAD_PROPERTIES(each) \
  each(size_t, memPitch, MaxPitch) \
  each(size_t, textureAlignment, TextureAlignment) \
  each(size_t, texturePitchAlignment, TexturePitchAlignment) \
  each(size_t, sharedMemPerBlockOptin, SharedMemPerBlockOptin) \
  each(size_t, sharedMemPerMultiprocessor, SharedMemPerMultiprocessor) \
  each(size_t, maxSharedMemoryPerMultiProcessor, MaxSharedMemoryPerMultiprocessor) \
  each(size_t, reservedSharedMemPerBlock, ReservedSharedMemPerBlock) \
  each(int, regsPerBlock, MaxRegistersPerBlock) \
  each(int, regsPerMultiprocessor, MaxRegistersPerMultiprocessor) \
  each(int, maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor) \
  each(int, maxBlocksPerMultiProcessor, MaxBlocksPerMultiProcessor) \
  each(int, memoryClockRate, MemoryClockRate) \
  each(int, memoryBusWidth, MemoryBusWidth) \
  each(int, clockInstructionRate, ClockInstructionRate) \
  each(int, l2CacheSize, L2CacheSize) \
  each(int, persistingL2CacheMaxSize, PersistingL2CacheMaxSize) \
  each(int, globalL1CacheSupported, GlobalL1CacheSupported) \
  each(int, localL1CacheSupported, LocalL1CacheSupported) \
  each(int, computeMode, ComputeMode) \
  each(int, computePreemptionSupported, ComputePreemptionSupported) \
  each(int, concurrentKernels, ConcurrentKernels) \
  each(int, deviceOverlap, DeviceOverlap) \
  each(int, asyncEngineCount, AsyncEngineCount) \
  each(int, kernelExecTimeoutEnabled, KernelExecTimeout) \
  each(int, streamPrioritiesSupported, StreamPrioritiesSupported) \
  each(int, integrated, Integrated) \
  each(int, ECCEnabled, EccEnabled) \
  each(int, tccDriver, TccDriver) \
  each(int, pciDomainID, PciDomainID) \
  each(int, pciBusID, PciBusId) \
  each(int, pciDeviceID, PciDeviceId) \
  each(int, isMultiGpuBoard, IsMultiGpuBoard) \
  each(int, multiGpuBoardGroupID, MultiGpuBoardGroupID) \
  each(int, isLargeBar, IsLargeBar) \
  each(int, asicRevision, AsicRevision) \
  each(int, canMapHostMemory, CanMapHostMemory) \
  each(int, unifiedAddressing, UnifiedAddressing) \
  each(int, concurrentManagedAccess, ConcurrentManagedAccess) \
  each(int, directManagedMemAccessFromHost, DirectManagedMemAccessFromHost) \
  each(int, pageableMemoryAccessUsesHostPageTables, PageableMemoryAccessUsesHostPageTables) \
  each(int, hostNativeAtomicSupported, HostNativeAtomicSupported) \
  each(int, hostRegisterSupported, HostRegisterSupported) \
  each(int, canUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem) \
  each(int, memoryPoolsSupported, MemoryPoolsSupported) \
  each(int, cooperativeLaunch, CooperativeLaunch) \
  each(int, cooperativeMultiDeviceLaunch, CooperativeMultiDeviceLaunch) \
  each(int, singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio)

typedef struct hipDeviceArch_t {
  unsigned hasGlobalInt32Atomics : 1, hasGlobalFloatAtomicExch : 1, hasSharedInt32Atomics : 1;
  unsigned hasSharedFloatAtomicExch : 1, hasFloatAtomicAdd : 1, hasGlobalInt64Atomics : 1, hasSharedInt64Atomics : 1;
  unsigned hasDoubles : 1, hasWarpVote : 1, hasWarpBallot : 1, hasWarpShuffle : 1, hasFunnelShift : 1;
  unsigned hasThreadFenceSystem : 1, hasSyncThreadsExt : 1, hasSurfaceFuncs : 1, has3dGrid : 1;
  unsigned hasDynamicParallelism : 1;
} hipDeviceArch_t;

typedef struct hipDeviceProp_t {
  char name[256];
  size_t totalGlobalMem;
  size_t sharedMemPerBlock;
  int maxThreadsPerBlock;
  int maxThreadsDim[3];
  int maxGridSize[3];
  int clockRate;
  int multiProcessorCount;
  int managedMemory;
  int pageableMemoryAccess;
  int major, minor;  // OpenCL's version
  int warpSize;
  size_t totalConstMem;
  int reserved[32];

#define SPVLOAD_FIELD(type, field, attribute) type field;
  SPVLOAD_PROPERTIES(SPVLOAD_FIELD)
#undef SPVLOAD_FIELD
  char gcnArchName[256];
  hipDeviceArch_t arch;
  int maxTexture1D, maxTexture2D[2], maxTexture3D[3];
} hipDeviceProp_t;

static inline int spvload_attribute(hipDeviceAttribute_t attribute, int device, hipError_t *status) {
  int value = 0;
  if (*status == hipSuccess) *status = hipDeviceGetAttribute(&value, attribute, device);
  return value;
}

static inline hipError_t spvload_whole_properties(hipDeviceProp_t *properties, int device) {
  hipError_t status;
  hipDeviceArch_t *arch;
  if (properties) memset(properties, 0, sizeof *properties);
  status = hipGetDeviceProperties(properties, device);
  if (!properties || status != hipSuccess) return status;
#define SPVLOAD_FILL(type, field, attribute) \
  properties->field = (type)spvload_attribute(hipDeviceAttribute##attribute, device, &status);
  SPVLOAD_PROPERTIES(SPVLOAD_FILL)
#undef SPVLOAD_FILL
  memcpy(properties->gcnArchName, "spirv64", sizeof "spirv64");
  arch = &properties->arch;
  arch->hasGlobalInt32Atomics = arch->hasGlobalFloatAtomicExch = arch->hasFloatAtomicAdd = 1;
  arch->hasSharedInt32Atomics = arch->hasSharedFloatAtomicExch = arch->hasFunnelShift = 1;
  arch->hasThreadFenceSystem = arch->hasSyncThreadsExt = arch->has3dGrid = 1;
  arch->hasDoubles = spvload_attribute(spvloadAttributeHasDoubles, device, &status) != 0;
  arch->hasGlobalInt64Atomics = arch->hasSharedInt64Atomics =
      spvload_attribute(spvloadAttributeHasAtomics64, device, &status) != 0;
  arch->hasWarpVote = arch->hasWarpBallot = arch->hasWarpShuffle =
      spvload_attribute(spvloadAttributeHasWarps, device, &status) != 0;
  return status;
}

#define hipGetDeviceProperties spvload_whole_properties
#undef SPVLOAD_PROPERTIES

#endif
