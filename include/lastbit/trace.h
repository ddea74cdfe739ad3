/* What a subject that executes compiled kernels itself, as the ptx backend does, can tell the harness. */
#ifndef LASTBIT_TRACE_H
#define LASTBIT_TRACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A bit of lb_call::schedule. It asks for the other choice wherever the compiled code leaves one open. */
#define LB_SCHEDULE_OTHER_CHOICE (UINT64_C(1) << 63)

/* A source line that has code in a kernel which was launched. */
typedef struct lb_line {
  const char* file;
  int number;
  int ran;
} lb_line;

typedef struct lb_trace {
  const uint32_t* branches; /* A number for each way that a branch went, the same in every process. */
  size_t branch_count;
  const lb_line* lines;
  size_t line_count;
  const char* left_open; /* A choice that changed a value, as in "whether ...". Or NULL. */
} lb_trace;

/* Optional to export. It is of the latest call, and lasts until the next. NULL if there is none. */
__attribute__((visibility("default"))) const lb_trace* lb_latest_trace(void);

#ifdef __cplusplus
}
#endif

#endif /* LASTBIT_TRACE_H */
