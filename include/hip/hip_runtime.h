// spvload's compact HIP: what a textbook program uses. docs/hip.md lists what is here.
#ifndef SPVLOAD_HIP_RUNTIME_H
#define SPVLOAD_HIP_RUNTIME_H

#include "hip_runtime_api.h"

#ifdef __cplusplus
#ifdef __HIP__
#include "spvload_math.h"
#include "spvload_device.h"
#endif
#include "hip_vector_types.h"
#endif

#endif
