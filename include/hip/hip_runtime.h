// spvload's HIP. docs/hip.md lists what is here.
#ifndef SPVLOAD_HIP_RUNTIME_H
#define SPVLOAD_HIP_RUNTIME_H

#include "hip_runtime_api.h"

#ifdef __cplusplus
#ifdef __HIP__
#include "spvload_math.h"
#include "spvload_device.h"
#include "spvload_atomics.h"
#include "spvload_intrinsics.h"
#include "spvload_rounding.h"
#include "spvload_warp.h"
#endif
#include "hip_vector_types.h"
#endif

#endif
