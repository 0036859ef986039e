// bfloat16: the upper half of a float.
#ifndef SPVLOAD_HIP_BF16_H
#define SPVLOAD_HIP_BF16_H

#include "spvload_narrow.h"

using __hip_bfloat16 = spvload_hip::narrow<8>;
using __hip_bfloat16_raw = spvload_hip::narrow_raw<8>;
using __hip_bfloat162 = spvload_hip::narrow_pair<__hip_bfloat16>;

SPVLOAD_NARROW(__hip_bfloat16, __hip_bfloat162, bfloat16)

#endif
