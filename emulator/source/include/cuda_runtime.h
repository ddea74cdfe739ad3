// What nvcc gives every source without being asked.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "../call.h"
#include "../math_intrinsics.h"
#include "../thread_intrinsics.h"
#include "cuda_runtime_api.h"

#define __constant__
#define __grid_constant__
#define __noinline__  // The C++ library also spells an attribute so.

#if !__has_builtin(__builtin_assume)
#define __builtin_assume(condition) static_cast<void>(0)
#endif
