// A plugin with a device of its own, in host memory: a stream is a queue that runs only when it is waited
// for, and a graph is a saved queue. Its subjects cast f32 to f32, and go wrong in the ways that they are
// named for.
#include <lastbit/plugin.h>

#include <cstdlib>
#include <functional>
#include <iterator>
#include <string_view>
#include <utility>
#include <vector>

namespace {

using Queue = std::vector<std::function<void()>>;

constexpr size_t kMemoryBytes = 64 << 20;
constexpr const char* kNotWhileCapturing = "not permitted while a stream is capturing";

Queue stream;
Queue* capture = nullptr;
bool capture_failed = false;

void enqueue(std::function<void()> work) {
  (capture != nullptr ? *capture : stream).push_back(std::move(work));
}

const char* synchronize() {
  capture_failed = capture != nullptr;
  if (capture_failed) return kNotWhileCapturing;
  for (const auto& work : std::exchange(stream, {})) work();
  return nullptr;
}

const lb_device kDevice{
    .open = [](void*, const char** description, void** handle) -> const char* {
      *description = "a queue";
      *handle = &stream;
      return nullptr;
    },
    .allocate =
        [](void*, size_t bytes, void** memory) {
          return bytes <= kMemoryBytes && posix_memalign(memory, 256, bytes) == 0 ? nullptr : "out of memory";
        },
    .release = [](void*, void* memory) -> const char* {
      std::free(memory);
      return nullptr;
    },
    .copy = [](void*, void* to, const void* from, size_t bytes, void*) -> const char* {
      enqueue([=] { memcpy(to, from, bytes); });
      return nullptr;
    },
    .synchronize = [](void*, void*) { return synchronize(); },
    .begin_capture = [](void*, void*) -> const char* {
      capture = new Queue;
      capture_failed = false;
      return nullptr;
    },
    .end_capture = [](void*, void*, void** graph) -> const char* {
      if (capture_failed) delete std::exchange(capture, nullptr);
      *graph = std::exchange(capture, nullptr);
      return capture_failed ? kNotWhileCapturing : nullptr;
    },
    .release_graph = [](void*, void* graph) -> const char* {
      delete static_cast<Queue*>(graph);
      return nullptr;
    },
    .synchronize_all = [](void*) { return synchronize(); },
    .delay = [](void*, double, void*) -> const char* { return nullptr; },  // All its work is late.
    .launch_graph = [](void*, void* graph, void*) -> const char* {
      for (const auto& work : *static_cast<Queue*>(graph)) enqueue(work);
      return nullptr;
    },
};

void copy_rows(const lb_tensor& x, const lb_tensor& y, int64_t first_row) {
  for (int64_t row = first_row; row < x.rows && x.cols > 0; ++row)
    memcpy(static_cast<char*>(y.data) + row * y.pitch, static_cast<char*>(x.data) + row * x.pitch,
           4 * x.cols);
}

lb_result run(const lb_subject* self, const lb_call* call) {
  const std::string_view name = self->name;
  const lb_tensor x = *lb_find_tensor(call, "x");
  const lb_tensor y = *lb_find_tensor(call, "y");
  static int64_t calls = 0;
  static int64_t next_row = 0;
  static bool faulted = false;
  if (faulted) enqueue([=] { memset(x.data, 0, x.rows > 0 ? 4 * x.cols : 0); });
  if (name == "crashes-on-one-row" && x.rows == 1) std::abort();
  if (name == "faults-on-one-row" && x.rows == 1) {
    faulted = true;
    return LB_RESULT_FAULT;
  }
  if (name == "ignores-the-stream") {
    copy_rows(x, y, 0);
  } else if (name == "resets-on-the-host") {
    next_row = 0;
    enqueue([=] { copy_rows(x, y, std::exchange(next_row, x.rows)); });
  } else {
    enqueue([=, skipped = name == "rarely-wrong" && ++calls % 5 == 0 ? 1 : 0] { copy_rows(x, y, skipped); });
  }
  if (name.starts_with("synchronizes")) synchronize();
  return LB_RESULT_OK;
}

lb_subject subject(const char* name, uint32_t flags = 0) {
  return {.abi_version = LB_ABI_VERSION,
          .name = name,
          .ops = "cast",
          .run = run,
          .device = &kDevice,
          .flags = flags};
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {subject("correct"),
                                        subject("ignores-the-stream"),
                                        subject("resets-on-the-host"),
                                        subject("synchronizes"),
                                        subject("synchronizes-and-says-so", LB_SUBJECT_NO_GRAPHS),
                                        subject("rarely-wrong"),
                                        subject("crashes-on-one-row"),
                                        subject("faults-on-one-row")};
  return index < std::size(subjects) ? &subjects[index] : nullptr;
}
