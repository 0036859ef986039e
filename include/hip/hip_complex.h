// Complex numbers as pairs.
#ifndef SPVLOAD_HIP_COMPLEX_H
#define SPVLOAD_HIP_COMPLEX_H

#include <cmath>

#include "hip_runtime.h"

using hipFloatComplex = float2;
using hipDoubleComplex = double2;
using hipComplex = hipFloatComplex;

#define SPVLOAD_COMPLEX(C, T, f)                                                                                   \
  __host__ __device__ inline C make_##C(T real, T imaginary) { return {real, imaginary}; }                         \
  __host__ __device__ inline T hipCreal##f(C a) { return a.x; }                                                    \
  __host__ __device__ inline T hipCimag##f(C a) { return a.y; }                                                    \
  __host__ __device__ inline T hipCsqabs##f(C a) { return a.x * a.x + a.y * a.y; }                                 \
  __host__ __device__ inline T hipCabs##f(C a) { return hypot##f(a.x, a.y); }                                      \
  __host__ __device__ inline C hipConj##f(C a) { return {a.x, -a.y}; }                                             \
  __host__ __device__ inline C hipCadd##f(C a, C b) { return a + b; }                                              \
  __host__ __device__ inline C hipCsub##f(C a, C b) { return a - b; }                                              \
  __host__ __device__ inline C hipCmul##f(C a, C b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }     \
  __host__ __device__ inline C hipCdiv##f(C a, C b) { return hipCmul##f(a, hipConj##f(b)) / hipCsqabs##f(b); }     \
  __host__ __device__ inline C hipCfma##f(C a, C b, C c) { return hipCmul##f(a, b) + c; }
SPVLOAD_COMPLEX(hipFloatComplex, float, f)
SPVLOAD_COMPLEX(hipDoubleComplex, double, )
#undef SPVLOAD_COMPLEX

__host__ __device__ inline hipComplex make_hipComplex(float real, float imaginary) { return {real, imaginary}; }
__host__ __device__ inline hipDoubleComplex hipComplexFloatToDouble(hipFloatComplex a) { return {a.x, a.y}; }
__host__ __device__ inline hipFloatComplex hipComplexDoubleToFloat(hipDoubleComplex a) { return {float(a.x), float(a.y)}; }

#endif
