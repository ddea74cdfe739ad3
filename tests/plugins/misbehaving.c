/* A cast from f32 to f32 that goes wrong in the way that its subject is named for. */
#include <lastbit/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int named(const lb_subject* self, const char* name) { return strcmp(self->name, name) == 0; }

static lb_result run(const lb_subject* self, const lb_call* call) {
  const lb_tensor* x = lb_find_tensor(call, "x");
  const lb_tensor* y = lb_find_tensor(call, "y");
  if (named(self, "does-nothing")) return LB_RESULT_OK;
  if (named(self, "refuses-most") && x->cols % 16 != 0) return LB_RESULT_UNSUPPORTED;
  if (named(self, "exits") && x->cols > 5) exit(0);
  if (named(self, "two-bugs") && x->cols == 3) abort();
  if (named(self, "hangs") && x->cols == 7) pause();
  if (named(self, "fails-on-request") && getenv("MISBEHAVING_FAIL") != NULL) return LB_RESULT_ERROR;
  for (int step = 0; named(self, "slow-but-alive") && step < 150; ++step) {
    usleep(10000);
    call->launched(call, NULL, 0);
  }
  if (named(self, "omits-everything")) call->omit(call, "y");
  if (named(self, "omits-an-input")) call->omit(call, "x");
  if (named(self, "stalls-once") && remove("stall") == 0) pause();
  if (named(self, "chatters")) puts("chatter");
  if (named(self, "fails-with-markup")) {
    call->explain(call, "<b>&\"\x1b[31m\xff");
    return LB_RESULT_ERROR;
  }
  if (named(self, "fails-in-many-ways")) {
    const char message[] = {(char)('a' + x->cols % 26), 0};
    call->explain(call, message);
    return LB_RESULT_ERROR;
  }
  if (named(self, "overruns-scratch")) ((char*)call->scratch)[call->scratch_bytes] = 0;
  for (int64_t row = 0; row < x->rows && x->cols > 0; ++row) {
    char* from = (char*)x->data + row * x->pitch;
    char* to = (char*)y->data + row * y->pitch;
    memcpy(to, from, 4 * x->cols);
    if (named(self, "changes-input")) from[0] ^= 1;
    if (named(self, "writes-before")) to[-1] = 0;
    if (named(self, "two-bugs") && row == 1) memset(to, 0, 4);
  }
  return LB_RESULT_OK;
}

static size_t scratch_bytes(const lb_subject* self, const lb_call* call) {
  (void)call;
  return named(self, "overruns-scratch") ? 10 : 0;
}

const lb_subject* lb_subjects(size_t index) {
  static const char* const names[] = {"does-nothing",
                                      "refuses-most",
                                      "exits",
                                      "two-bugs",
                                      "chatters",
                                      "fails-with-markup",
                                      "changes-input",
                                      "overruns-scratch",
                                      "writes-before",
                                      "hangs",
                                      "fails-on-request",
                                      "slow-but-alive",
                                      "omits-everything",
                                      "omits-an-input",
                                      "stalls-once",
                                      "fails-in-many-ways"};
  static lb_subject subjects[sizeof names / sizeof *names];
  if (index >= sizeof names / sizeof *names) return NULL;
  const lb_subject subject = {.abi_version = getenv("MISBEHAVING_ABI") != NULL ? 2U << 16 : LB_ABI_VERSION,
                              .name = names[index],
                              .ops = "cast",
                              .run = run,
                              .scratch_bytes = scratch_bytes};
  subjects[index] = subject;
  return &subjects[index];
}
