// A plugin with a device of its own, whose clock counts bytes: a copy moves 1,000 in a microsecond. Its
// subjects cast or transpose one f32 matrix, as fast as a copy if every row is aligned and otherwise at a
// quarter of that.
#include <lastbit/plugin.h>
#include <sys/mman.h>

#include <functional>
#include <iterator>
#include <map>
#include <string_view>
#include <utility>

namespace {

// Of a graph, only the last launch is computed, and only when the host asks for a result. That is all that
// `bench` reads, and it keeps a call cheap.
struct Graph {
  double microseconds = 0;
  std::function<void()> last_launch;
};

Graph* capture = nullptr;
std::function<void()> pending;
std::map<char*, size_t, std::greater<>> allocations;

bool is_on_device(const void* address) {
  const auto found = allocations.lower_bound(static_cast<char*>(const_cast<void*>(address)));
  return found != allocations.end() && address < found->first + found->second;
}

const char* copy(void* /*context*/, void* to, const void* from, size_t bytes, void* /*stream*/) {
  if (capture != nullptr) {
    capture->microseconds += 2e-3 * static_cast<double>(bytes);
    return nullptr;
  }
  if (!is_on_device(from)) pending = nullptr;
  if (!is_on_device(to) && pending) std::exchange(pending, nullptr)();
  // Larger ones only repeat what is there already, in sets that are never computed.
  if (!is_on_device(from) || !is_on_device(to) || bytes <= 1 << 20) memcpy(to, from, bytes);
  return nullptr;
}

const lb_device kDevice{
    .open = [](void*, const char** description, void**) -> const char* {
      *description = "a clock";
      return nullptr;
    },
    .allocate = [](void*, size_t bytes, void** memory) -> const char* {
      *memory =
          mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (*memory == MAP_FAILED) return "out of memory";
      allocations[static_cast<char*>(*memory)] = bytes;
      return nullptr;
    },
    .release = [](void*, void* memory) -> const char* {
      munmap(memory, allocations.extract(static_cast<char*>(memory)).mapped());
      return nullptr;
    },
    .copy = copy,
    .synchronize = [](void*, void*) -> const char* { return nullptr; },
    .begin_capture = [](void*, void*) -> const char* {
      capture = new Graph;
      return nullptr;
    },
    .end_capture = [](void*, void*, void** graph) -> const char* {
      *graph = std::exchange(capture, nullptr);
      return nullptr;
    },
    .time_graph = [](void*, void* graph, void*, double* microseconds) -> const char* {
      pending = static_cast<Graph*>(graph)->last_launch;
      *microseconds = static_cast<Graph*>(graph)->microseconds;
      return nullptr;
    },
    .release_graph = [](void*, void* graph) -> const char* {
      delete static_cast<Graph*>(graph);
      return nullptr;
    },
    .copy_by_kernel = copy,
};

void copy_rows(const lb_tensor& x, const lb_tensor& y, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row)
    memcpy(static_cast<char*>(y.data) + row * y.pitch, static_cast<char*>(x.data) + row * x.pitch,
           4 * x.cols);
}

void transpose(const lb_tensor& x, const lb_tensor& y, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < x.cols; ++col)
      memcpy(static_cast<char*>(y.data) + col * y.pitch + 4 * row,
             static_cast<char*>(x.data) + row * x.pitch + 4 * col, 4);
  }
}

lb_result run(const lb_subject* self, const lb_call* call) {
  const std::string_view name = self->name;
  const lb_tensor x = *lb_find_tensor(call, "x");
  const lb_tensor y = *lb_find_tensor(call, "y");
  const bool is_aligned =
      (reinterpret_cast<uintptr_t>(x.data) | reinterpret_cast<uintptr_t>(y.data) | x.pitch | y.pitch) % 16 ==
      0;
  if (name == "refuses-misaligned" && !is_aligned) {
    call->explain(call, "misaligned rows");
    return LB_RESULT_UNSUPPORTED;
  }
  if (name == "fails-on-misaligned" && !is_aligned) return LB_RESULT_ERROR;
  if (name == "faults-on-misaligned" && !is_aligned) return LB_RESULT_FAULT;
  if (capture == nullptr) return LB_RESULT_OK;
  capture->microseconds += 8e-3 * static_cast<double>(x.rows * x.cols) * (is_aligned ? 1 : 4);
  const auto kernel = std::string_view(call->op) == "cast" ? copy_rows : transpose;
  capture->last_launch = [=] { kernel(x, y, name == "skips-the-last-row" ? x.rows - 1 : x.rows); };
  return LB_RESULT_OK;
}

// Every result is wrong, which still shows what `bench` counts.
const lb_subject kIdle{.abi_version = LB_ABI_VERSION,
                       .name = "does-nothing",
                       .ops = "dynamic_quantize mx_dequantize softmax",
                       .run = [](const lb_subject*, const lb_call*) { return LB_RESULT_OK; },
                       .device = &kDevice};

lb_subject subject(const char* name) {
  return {
      .abi_version = LB_ABI_VERSION, .name = name, .ops = "cast transpose", .run = run, .device = &kDevice};
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {subject("slow-if-misaligned"),   subject("skips-the-last-row"),
                                        subject("refuses-misaligned"),   subject("fails-on-misaligned"),
                                        subject("faults-on-misaligned"), kIdle};
  return index < std::size(subjects) ? &subjects[index] : nullptr;
}
