// IEEE half precision.
#ifndef SPVLOAD_HIP_FP16_H
#define SPVLOAD_HIP_FP16_H

#include "spvload_narrow.h"

using __half = spvload_hip::narrow<5>;
using __half_raw = spvload_hip::narrow_raw<5>;
using __half2 = spvload_hip::narrow_pair<__half>;
using half = __half;
using half2 = __half2;

SPVLOAD_NARROW(__half, __half2, half)

#endif
