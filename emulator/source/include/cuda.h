// Commonly included, for its version or for what every source has anyway.
#pragma once

#include "cuda_runtime.h"

#if defined(CUDART_VERSION)
#define CUDA_VERSION CUDART_VERSION
#endif
