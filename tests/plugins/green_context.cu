// The backend that LASTBIT_TEST_BACKEND names, on a stream that has only the smallest part of the GPU.
#include <cuda.h>
#include <dlfcn.h>
#include <lastbit/plugin.h>

#include <cstdlib>

namespace {

// The driver is looked up at run time, since a machine that builds this may have none.
#define DRIVER(name) reinterpret_cast<decltype(&name)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

const lb_subject& backend() {
  void* library = dlopen(std::getenv("LASTBIT_TEST_BACKEND"), RTLD_NOW);
  return *reinterpret_cast<decltype(&lb_subjects)>(dlsym(library, "lb_subjects"))(0);
}

const char* open_part(void* context, const char** description, void** stream) {
  if (const char* failure = backend().device->open(context, description, stream)) return failure;
  CUdevResource whole{};
  CUdevResource part{};
  unsigned parts = 1;
  CUdevResourceDesc resources = nullptr;
  CUgreenCtx green = nullptr;
  const bool failed =
      DRIVER(cuGreenCtxStreamCreate) == nullptr ||
      DRIVER(cuDeviceGetDevResource)(0, &whole, CU_DEV_RESOURCE_TYPE_SM) ||
      DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &whole, nullptr, 0, 8) ||
      DRIVER(cuDevResourceGenerateDesc)(&resources, &part, 1) ||
      DRIVER(cuGreenCtxCreate)(&green, resources, 0, CU_GREEN_CTX_DEFAULT_STREAM) ||
      DRIVER(cuGreenCtxStreamCreate)(reinterpret_cast<CUstream*>(stream), green, CU_STREAM_NON_BLOCKING, 0);
  return failed ? "there are no green contexts" : nullptr;
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static lb_device device = *backend().device;
  static lb_subject subject = backend();
  device.open = open_part;
  subject.name = "green";
  subject.device = &device;
  return index == 0 ? &subject : nullptr;
}
