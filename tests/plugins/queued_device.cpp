// A plugin with a device of its own, in host memory: a stream is a queue that runs only when it is waited
// for, and a graph is a saved queue. Its subjects cast f32 to f32, and go wrong in the ways that they are
// named for.
#include <lastbit/plugin.h>

#include <cstdlib>
#include <functional>
#include <iterator>
#include <span>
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
bool may_start_early = false;  // Whether the last work in the stream lets the next go ahead of it.

void enqueue(std::function<void()> work) {
  may_start_early = false;
  (capture != nullptr ? *capture : stream).push_back(std::move(work));
}

const char* synchronize() {
  capture_failed = capture != nullptr;
  if (capture_failed) return kNotWhileCapturing;
  may_start_early = false;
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
    .copy_late = [](void*, const lb_copy* copies, size_t count, double, void*) -> const char* {
      enqueue([=] {
        for (const lb_copy& copy : std::span(copies, count)) memcpy(copy.to, copy.from, copy.bytes);
      });
      may_start_early = true;
      return nullptr;
    },
};

// A table of ABI 1.0 ends before copy_late, so anything may lie there.
const lb_device kFirstDevice = [] {
  lb_device device = kDevice;
  device.copy_late = [](void*, const lb_copy*, size_t, double, void*) { return "read past the table"; };
  return device;
}();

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
  if (name.starts_with("ignores-the-stream") || (name == "starts-early-and-never-waits" && may_start_early)) {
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

lb_subject of_first_abi(const char* name) {
  lb_subject old = subject(name);
  old.abi_version = 1U << 16;
  old.device = &kFirstDevice;
  return old;
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {subject("correct"),
                                        subject("ignores-the-stream"),
                                        subject("starts-early-and-never-waits"),
                                        of_first_abi("correct-in-abi-1.0"),
                                        of_first_abi("ignores-the-stream-in-abi-1.0"),
                                        subject("resets-on-the-host"),
                                        subject("synchronizes"),
                                        subject("synchronizes-and-says-so", LB_SUBJECT_NO_GRAPHS),
                                        subject("rarely-wrong"),
                                        subject("crashes-on-one-row"),
                                        subject("faults-on-one-row")};
  return index < std::size(subjects) ? &subjects[index] : nullptr;
}
