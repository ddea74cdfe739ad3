#pragma once

#include "cuda_runtime.h"

#define CUDART_INF_F __uint_as_float(0x7F800000U)
#define CUDART_NAN_F __uint_as_float(0x7FFFFFFFU)
#define CUDART_MAX_NORMAL_F __uint_as_float(0x7F7FFFFFU)
#define CUDART_PI_F static_cast<float>(M_PI)
#define CUDART_L2E_F static_cast<float>(M_LOG2E)
#define CUDART_LN2_F static_cast<float>(M_LN2)
#define CUDART_SQRT_HALF_F static_cast<float>(M_SQRT1_2)
