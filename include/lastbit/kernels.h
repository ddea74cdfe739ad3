/* lastbit's GPU kernels, as C functions. docs/reference/ops/ defines each result bit for bit.
 *
 * A launcher is asynchronous on `stream`, allocates nothing and can be captured in a graph. A bad argument
 * returns a status before anything is written. Tensors may have any extent from 0 up, need only the
 * alignment of their element, and must not overlap. Calls that may run at the same time need separate
 * scratch.
 *
 * Zero-initialise an argument struct and set `size` to its sizeof. An option that is zero has its default,
 * and `size` lets later releases append options without breaking compiled callers. They are appended to
 * the argument struct itself: a recipe inside it never grows. */
#ifndef LASTBIT_KERNELS_H
#define LASTBIT_KERNELS_H

#include "lastbit/kernels/cast.h"
#include "lastbit/kernels/dynamic_quantize.h"
#include "lastbit/kernels/fused.h"
#include "lastbit/kernels/mx.h"
#include "lastbit/kernels/nvfp4.h"
#include "lastbit/kernels/pack_scales.h"
#include "lastbit/kernels/softmax.h"
#include "lastbit/kernels/transpose.h"

#endif /* LASTBIT_KERNELS_H */
