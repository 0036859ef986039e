// The parts of HIP that spvload leaves out. Using one is a compile error that says what to use instead.
#ifndef SPVLOAD_HIP_UNSUPPORTED_H
#define SPVLOAD_HIP_UNSUPPORTED_H

#include "spvload_types.h"

#if defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 12)
#define SPVLOAD_ABSENT \
  __attribute__((unavailable("spvload's HIP has no " SPVLOAD_WHAT "; use chipStar under `spvload run`")))
#define SPVLOAD_TYPE(name) typedef struct spvload_absent *name SPVLOAD_ABSENT;
#ifdef __cplusplus
#define SPVLOAD_FUNCTION(name) \
  template <class T = int, class... Any> SPVLOAD_ABSENT __host__ __device__ hipError_t name(Any &&...);
#else
#define SPVLOAD_FUNCTION(name) hipError_t name(void) SPVLOAD_ABSENT;
#endif

#define SPVLOAD_WHAT "graphs"
SPVLOAD_TYPE(hipGraph_t) SPVLOAD_TYPE(hipGraphExec_t) SPVLOAD_TYPE(hipGraphNode_t) SPVLOAD_TYPE(hipKernelNodeParams)
SPVLOAD_TYPE(hipStreamCaptureMode) SPVLOAD_TYPE(hipStreamCaptureStatus)
SPVLOAD_FUNCTION(hipGraphCreate) SPVLOAD_FUNCTION(hipGraphInstantiate) SPVLOAD_FUNCTION(hipGraphLaunch)
SPVLOAD_FUNCTION(hipGraphDestroy) SPVLOAD_FUNCTION(hipGraphExecDestroy) SPVLOAD_FUNCTION(hipGraphAddKernelNode)
SPVLOAD_FUNCTION(hipGraphAddMemcpyNode) SPVLOAD_FUNCTION(hipStreamBeginCapture) SPVLOAD_FUNCTION(hipStreamEndCapture)
SPVLOAD_FUNCTION(hipStreamIsCapturing)
#undef SPVLOAD_WHAT

#define SPVLOAD_WHAT "textures, surfaces or arrays"
SPVLOAD_TYPE(hipTextureObject_t) SPVLOAD_TYPE(hipSurfaceObject_t) SPVLOAD_TYPE(hipArray) SPVLOAD_TYPE(hipArray_t)
SPVLOAD_TYPE(hipResourceDesc) SPVLOAD_TYPE(hipTextureDesc) SPVLOAD_TYPE(hipChannelFormatDesc)
SPVLOAD_TYPE(hipMemcpy3DParms)
SPVLOAD_FUNCTION(hipCreateTextureObject) SPVLOAD_FUNCTION(hipDestroyTextureObject)
SPVLOAD_FUNCTION(hipCreateSurfaceObject) SPVLOAD_FUNCTION(hipCreateChannelDesc) SPVLOAD_FUNCTION(hipBindTexture)
SPVLOAD_FUNCTION(hipUnbindTexture) SPVLOAD_FUNCTION(hipMallocArray) SPVLOAD_FUNCTION(hipMalloc3DArray)
SPVLOAD_FUNCTION(hipFreeArray) SPVLOAD_FUNCTION(hipMemcpyToArray) SPVLOAD_FUNCTION(hipMemcpy2DToArray)
SPVLOAD_FUNCTION(hipMemcpy3D) SPVLOAD_FUNCTION(tex1D) SPVLOAD_FUNCTION(tex1Dfetch) SPVLOAD_FUNCTION(tex2D)
SPVLOAD_FUNCTION(tex3D) SPVLOAD_FUNCTION(surf2Dread) SPVLOAD_FUNCTION(surf2Dwrite)
#undef SPVLOAD_WHAT

#define SPVLOAD_WHAT "launches whose blocks wait for each other"
SPVLOAD_TYPE(hipLaunchParams)
SPVLOAD_FUNCTION(hipLaunchCooperativeKernelMultiDevice)
#undef SPVLOAD_WHAT

#define SPVLOAD_WHAT "memory pools"
SPVLOAD_TYPE(hipMemPool_t)
SPVLOAD_FUNCTION(hipDeviceGetDefaultMemPool) SPVLOAD_FUNCTION(hipMemPoolCreate)
SPVLOAD_FUNCTION(hipMemPoolSetAttribute) SPVLOAD_FUNCTION(hipMallocFromPoolAsync)
#undef SPVLOAD_WHAT

#undef SPVLOAD_FUNCTION
#undef SPVLOAD_TYPE
#undef SPVLOAD_ABSENT
#endif

#endif
