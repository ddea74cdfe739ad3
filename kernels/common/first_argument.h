// Clang reads all of a HIP kernel's arguments at its start, and spills them if they are many.
#pragma once

#include "lastbit/device/simt.h"

namespace lb {

// The kernel's first argument where it lies, so that each member is read when it is needed.
template <class T>
LB_DEVICE const T& first_argument([[maybe_unused]] const T& argument) {
#if defined(__HIP_DEVICE_COMPILE__)
  return *(const T*)__builtin_amdgcn_kernarg_segment_ptr();
#else
  return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): a kernel's argument outlives it.
#endif
}

}  // namespace lb
