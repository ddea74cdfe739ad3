// Faults that no value shows, and the correct idioms that resemble them.
#include <vector>

#include "emulator/source/call.h"
#include "tests/unit/emulator_fixture.h"

namespace {

class Hazards : public OnEmulator {
 protected:
  // The verdict must not depend on the order of threads. No words: no fault.
  void expect(void (*kernel)(int*), int threads, const std::string& words = "") {
    for (int schedule = 0; schedule < 6; ++schedule) {
      lb::emu::reset(GetParam(), schedule);
      std::vector<int> out(threads);
      kernel<<<2, threads, 64>>>(out.data());
      EXPECT_FAULT(words);
      EXPECT_EQ(words.empty(), fault().empty()) << fault();
    }
  }
};

constexpr const char* kRace = "race on shared memory: thread ";

// Every value is zero, whichever thread comes first.
template <int Missing>
__global__ void rotate_twice(int* out) {
  __shared__ int tile[128];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = out[threadIdx.x];
  if (Missing != 1) __syncthreads();
  const int value = tile[(threadIdx.x + 64) % 128];
  if (Missing != 2) __syncthreads();
  tile[threadIdx.x] = value;
  __syncthreads();
  out[threadIdx.x] = tile[127 - threadIdx.x];
}

TEST_P(Hazards, AMissingBarrierIsARaceThoughTheValuesAreRight) {
  expect(rotate_twice<0>, 128);
  expect(rotate_twice<1>, 128, kRace);
  expect(rotate_twice<2>, 128, kRace);
  EXPECT_FAULT(" of tile (declared at emulator_hazards_test.cu:");
  EXPECT_FAULT("with no barrier between them, in block ");
  EXPECT_FAULT(" of the kernel rotate_twice");
}

// The writer reads last, or first, among many readers.
__global__ void overwrite_a_broadcast(int* out) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  out[threadIdx.x] = total;
  __syncwarp();
  if (threadIdx.x == 127) total = 0;
}

__global__ void fence_for_a_barrier(int* out) {
  __shared__ int tile[128];
  tile[threadIdx.x] = 0;
  __threadfence();
  out[threadIdx.x] = tile[127 - threadIdx.x];
}

__global__ void last_writer_wins(int* out) {
  __shared__ unsigned winner;
  winner = threadIdx.x;
  __syncthreads();
  *out = winner;
}

__global__ void read_a_sum_early(int* out) {
  __shared__ int sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, 0);
  if (threadIdx.x == 0) *out = sum;
}

TEST_P(Hazards, OtherRaces) {
  for (const auto kernel : {overwrite_a_broadcast, fence_for_a_barrier, last_writer_wins, read_a_sum_early}) {
    expect(kernel, 128, kRace);
  }
}

template <bool Synchronized>
__global__ void reduce_in_a_warp(int* out) {
  __shared__ volatile int tile[32];
  tile[threadIdx.x] = 1;
  for (unsigned distance = 16; distance > 0; distance /= 2) {
    if (Synchronized) __syncwarp();
    if (threadIdx.x < distance) tile[threadIdx.x] = tile[threadIdx.x] + tile[threadIdx.x + distance];
  }
  if (threadIdx.x == 0) *out = tile[0];
}

// Lane 2 hears of lane 0 only through lane 1.
template <bool Relayed>
__global__ void relay(int* out) {
  __shared__ int word;
  if (threadIdx.x == 0) word = 1;
  if (Relayed && threadIdx.x < 2) __syncwarp(0b011);
  if (threadIdx.x > 0) __syncwarp(0b110);
  if (threadIdx.x == 2) *out = word;
}

TEST_P(Hazards, LanesAreOrderedByTheMeetingsThatTheyShare) {
  expect(reduce_in_a_warp<true>, 32);
  expect(reduce_in_a_warp<false>, 32, "with no __syncwarp() or barrier between them");
  expect(relay<true>, 3);
  expect(relay<false>, 3, kRace);
}

__global__ void all_raise_one_flag(int* out) {
  __shared__ int flag;
  flag = 7;
  __syncthreads();
  out[threadIdx.x] = flag;
}

__global__ void share_words_by_bytes(int* out) {
  __shared__ uint4 vectors[8];
  reinterpret_cast<char*>(vectors)[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = vectors[threadIdx.x % 8].y;
}

__global__ void order_by_a_shuffle(int* out) {
  __shared__ int tile[128];
  tile[threadIdx.x] = 1;
  out[threadIdx.x] = __shfl_xor_sync(~0ULL, 1, 1);
  out[threadIdx.x] += tile[threadIdx.x ^ 1];
}

__global__ void count_and_swap(int* out) {
  __shared__ int count, largest;
  if (threadIdx.x == 0) count = largest = 0;
  __syncthreads();
  const int ticket = atomicAdd(&count, 1);
  for (int seen = largest; seen < ticket;) seen = atomicCAS(&largest, seen, ticket);
  __syncthreads();
  out[threadIdx.x] = count + largest;
}

__global__ void add_under_a_lock(int* /*out*/) {
  __shared__ int lock, sum;
  if (threadIdx.x == 0) lock = sum = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) continue;
  ++sum;
  __threadfence();
  atomicExch(&lock, 0);
}

struct Padded {
  unsigned char tag;
  double value;
};

__global__ void copy_padding(int* out) {
  __shared__ Padded from[128];
  __shared__ union {
    Padded to[128];
    int other;
  } reused;
  Padded* const to = reused.to;
  from[threadIdx.x].tag = 1;
  from[threadIdx.x].value = 2;
  __syncthreads();
  to[threadIdx.x] = from[127 - threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = to[0].tag;
}

__shared__ int of_the_file[128];

__global__ void use_a_variable_of_the_file(int* out) {
  of_the_file[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = [](unsigned at) { return of_the_file[at]; }(127 - threadIdx.x);
}

TEST_P(Hazards, CorrectIdiomsRaiseNoAlarm) {
  for (const auto kernel : {all_raise_one_flag, share_words_by_bytes, order_by_a_shuffle, count_and_swap,
                            add_under_a_lock, copy_padding, use_a_variable_of_the_file}) {
    expect(kernel, 128);
  }
}

// Only the first block writes it all, and what it wrote is not the second's.
template <bool Allowed>
__global__ void read_a_stale_partial(int* out) {
  if (Allowed) lb::emu::allow(lb::emu::Hazard::unwritten_read);
  __shared__ int partial[4];
  if (threadIdx.x + blockIdx.x < 4) partial[threadIdx.x] = 0;
  __syncthreads();
  out[threadIdx.x] = partial[threadIdx.x % 4];
}

TEST_P(Hazards, AReadOfUnwrittenSharedMemoryIsAFault) {
  expect(read_a_stale_partial<false>, 4, "unwritten shared memory: thread 3");
  EXPECT_FAULT("reads element 3 of partial");
  EXPECT_FAULT("in block 1 of the kernel read_a_stale_partial");
  expect(read_a_stale_partial<true>, 4);
}

template <int Shift>
__global__ void overrun(int* out) {
  __shared__ int first[8], second[8];
  second[threadIdx.x] = first[static_cast<int>(threadIdx.x) + Shift] = *out;
}

__global__ void overrun_dynamic(int* out) {
  extern __shared__ int rows[][4];
  rows[threadIdx.x][0] = *out;
}

TEST_P(Hazards, AnAccessPastASharedArrayIsAFault) {
  expect(overrun<0>, 8);
  expect(overrun<1>, 8, "writes element 8 of first (declared at ");
  expect(overrun<-1>, 8, "writes element -1 of first");
  EXPECT_FAULT("out of bounds in shared memory: thread 0");
  expect(overrun_dynamic, 4);
  expect(overrun_dynamic, 5, "writes byte 67 of dynamic shared memory, which has 64");
}

template <bool Return>
__global__ void leave_before_a_barrier(int* out) {
  if (Return && threadIdx.x >= 100) return;
  if (threadIdx.x >= 100) __syncthreads();
  if (threadIdx.x < 100) out[threadIdx.x] = __syncthreads_or(0);
}

TEST_P(Hazards, ABarrierDoesNotWaitForThreadsThatHaveReturned) {
  expect(leave_before_a_barrier<true>, 128);
  expect(leave_before_a_barrier<false>, 128, "divergent barrier");
}

// The value is loaded, and never used.
__global__ void peek(const char* at, bool use, int* out) {
  const int value = *reinterpret_cast<const int*>(at);
  __syncthreads();
  if (use) *out = value;
}

// What the harness is told of a read at this byte of two rows of 3 words, 16 bytes apart.
std::string explain_peek(int lanes, int byte, bool on_own_stream = true) {
  alignas(16) static char arena[1024];
  static std::string explanation;
  explanation.clear();
  const lb_tensor x{"x", "f32", arena + 512, 1, 2, 3, 16};
  const lb_view view{x.data, 2, {2, 3}, {16, 4}};
  const lb_param params[] = {{"byte", "", byte}, {"own_stream", "", on_own_stream}};
  const lb_call call{.params = params,
                     .tensors = &x,
                     .tensor_count = 1,
                     .explain = [](const lb_call*, const char* message) { explanation = message; },
                     .launched = [](const lb_call*, const char*, std::uint64_t) {},
                     .views = &view};
  const auto run = [](const lb_subject*, const lb_call* given) {
    int unused = 0;
    const char* at = static_cast<const char*>(given->tensors->data) + given->params[0].integer;
    peek<<<1, 1, 0, given->params[1].integer != 0 ? given->stream : nullptr>>>(at, false, &unused);
    return LB_RESULT_OK;
  };
  const lb_result result = lb::emu::run_call(lanes, run, nullptr, &call);
  EXPECT_EQ(result, explanation.empty() ? LB_RESULT_OK : LB_RESULT_ERROR);
  return explanation;
}

TEST_P(Hazards, AReadOutsideATensorIsAFaultAndOneOfAGapIsNot) {
  for (const int byte : {0, 12, 24}) EXPECT_EQ(explain_peek(GetParam(), byte), "");
  EXPECT_TRUE(explain_peek(GetParam(), 28).starts_with("read outside x: thread 0"));
  EXPECT_FAULT("reads 4 bytes, ending 4 past the end of x, in block 0 of the kernel peek");
  explain_peek(GetParam(), -200);
  EXPECT_FAULT("starting 200 before the start of x");
}

TEST_P(Hazards, ALaunchOnTheDefaultStreamIsAFault) {
  EXPECT_TRUE(explain_peek(GetParam(), 0, false).starts_with("wrong stream: "));
}

INSTANTIATE_TEST_SUITE_P(Warps, Hazards, testing::Values(32, 64));

}  // namespace
