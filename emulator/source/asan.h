// LB_IF_ASAN(statement) runs only in a build with AddressSanitizer.
#pragma once

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define LB_ADDRESS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(LB_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#define LB_IF_ASAN(statement) statement
#else
#define LB_IF_ASAN(statement)
#endif
