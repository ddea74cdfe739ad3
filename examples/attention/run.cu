// Takes the tensors to the device and back. The emulator works on the host's memory as it is.
#include <memory>
#include <stdexcept>

#include "examples/attention/attention.h"
#include "kernels/common/runtime.h"

namespace example {
namespace {

void require(LB_GPU(Error_t) error) {
  if (error != LB_GPU(Success)) throw std::runtime_error(LB_GPU(GetErrorString)(error));
}

}  // namespace

#if defined(LB_EMULATOR)

std::string open_device(const std::string& backend) {
  if (backend != "emu" && backend != "emu64") return "this program runs on emu or emu64";
  lb::emu::reset(backend == "emu" ? 32 : 64, 2);
  return {};
}

void run_forward(const Settings& settings, HostTensors& host) {
  launch_forward(settings, {host.q.data(), host.k.data(), host.v.data(), host.lengths.data(), host.out.data(),
                            host.lse.data()});
  require(cudaGetLastError());
}

#else

std::string open_device(const std::string& backend) {
  if (backend != LB_GPU_NAME) return "this program runs on " LB_GPU_NAME;
  int count = 0;
  const bool found = LB_GPU(GetDeviceCount)(&count) == LB_GPU(Success) && count > 0;
  return found ? "" : "no " LB_GPU_MAKER " GPU or driver was found";
}

void run_forward(const Settings& settings, HostTensors& host) {
  std::vector<std::shared_ptr<void>> allocations;
  const auto upload = [&]<class T>(const std::vector<T>& from) {
    void* memory = nullptr;
    require(LB_GPU(Malloc)(&memory, from.size() * sizeof(T)));
    allocations.emplace_back(memory, [](void* used) { static_cast<void>(LB_GPU(Free)(used)); });
    require(LB_GPU(Memcpy)(memory, from.data(), from.size() * sizeof(T), LB_GPU(MemcpyHostToDevice)));
    return static_cast<T*>(memory);
  };
  const auto download = [](std::vector<float>& to, const float* from) {
    require(LB_GPU(Memcpy)(to.data(), from, to.size() * sizeof(float), LB_GPU(MemcpyDeviceToHost)));
  };
  const Tensors device{upload(host.q),       upload(host.k),   upload(host.v),
                       upload(host.lengths), upload(host.out), upload(host.lse)};
  launch_forward(settings, device);
  require(LB_GPU(GetLastError)());
  download(host.out, device.out);
  download(host.lse, device.lse);
}

#endif

}  // namespace example
