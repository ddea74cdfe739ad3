// Commonly included, for what every source has anyway.
#pragma once

#include "cuda_runtime.h"
