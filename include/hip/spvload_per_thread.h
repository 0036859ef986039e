// Under -fgpu-default-stream=per-thread, the stream 0 is the calling thread's own.
#ifndef SPVLOAD_HIP_PER_THREAD_H
#define SPVLOAD_HIP_PER_THREAD_H

#include "spvload_types.h"

#ifdef HIP_API_PER_THREAD_DEFAULT_STREAM
#ifdef __HIP__
// Clang still calls this one if the macro is defined without the option.
extern "C" hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t);
#endif
#define hipLaunchKernel hipLaunchKernel_spt
#define hipLaunchCooperativeKernel hipLaunchCooperativeKernel_spt
#define hipModuleLaunchKernel hipModuleLaunchKernel_spt
#define hipMemcpy hipMemcpy_spt
#define hipMemcpyAsync hipMemcpyAsync_spt
#define hipMemcpyHtoD hipMemcpyHtoD_spt
#define hipMemcpyDtoH hipMemcpyDtoH_spt
#define hipMemcpyDtoD hipMemcpyDtoD_spt
#define hipMemset hipMemset_spt
#define hipMemsetAsync hipMemsetAsync_spt
#define hipMemsetD16Async hipMemsetD16Async_spt
#define hipMemsetD32Async hipMemsetD32Async_spt
#define hipMemcpy2D hipMemcpy2D_spt
#define hipMemcpy2DAsync hipMemcpy2DAsync_spt
#define hipMemset2D hipMemset2D_spt
#define hipMemset2DAsync hipMemset2DAsync_spt
#define hipMemcpyToSymbol hipMemcpyToSymbol_spt
#define hipMemcpyFromSymbol hipMemcpyFromSymbol_spt
#define hipMemcpyToSymbolAsync hipMemcpyToSymbolAsync_spt
#define hipMemcpyFromSymbolAsync hipMemcpyFromSymbolAsync_spt
#define hipStreamSynchronize hipStreamSynchronize_spt
#define hipStreamQuery hipStreamQuery_spt
#define hipStreamWaitEvent hipStreamWaitEvent_spt
#define hipEventRecord hipEventRecord_spt
#define hipLaunchHostFunc hipLaunchHostFunc_spt
#define hipStreamAddCallback hipStreamAddCallback_spt
#endif

#endif
