// Makes a plugin of a kernel. C++17, for nvcc, a HIP compiler, the emulator or the host. See
// docs/guides/plugins.md.
//
//   LASTBIT_KERNEL(cast, call) {
//     const auto x = call.tensor<const float>("x");
//     ...
//   }
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>

#include "lastbit/element_bits.h"
#include "lastbit/plugin.h"
#include "lastbit/ptx.h"

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#elif defined(__CUDACC__) || defined(LB_EMULATOR)
#include <cuda_runtime.h>
#endif

// Define it for the whole plugin to set LB_SUBJECT_* flags.
#ifndef LASTBIT_FLAGS
#define LASTBIT_FLAGS 0
#endif

#if defined(__HIP__) || defined(__CUDACC__)
#define LB_WRAP_ANYWHERE __host__ __device__
#else
#define LB_WRAP_ANYWHERE
#endif

namespace lb {

#if defined(__HIP__)
using CallStream = hipStream_t;
#elif defined(__CUDACC__) || defined(LB_EMULATOR)
using CallStream = cudaStream_t;
#else
using CallStream = void*;
#endif

// Thrown to say that the kernel does not take a case. Any other exception is a finding.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// batch * rows rows of `cols` elements. It can be passed to a kernel.
template <class T>
struct CallTensor {
  T* data;
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t stride;  // From one row to the next, in units of T.

  bool empty() const { return batch == 0 || rows == 0 || cols == 0; }
};

// A tensor with a stride for each dimension, outermost first. It can be passed to a kernel.
template <class T>
struct StridedTensor {
  T* data;
  int rank;
  std::int64_t extents[LB_MAX_RANK];
  std::int64_t strides[LB_MAX_RANK];  // In units of T. For FP4, the last leads from one pair to the next.

  // With an index for each dimension.
  template <class... Index>
  LB_WRAP_ANYWHERE T& operator()(Index... index) const {
    std::int64_t offset = 0;
    int dimension = 0;
    ((offset += index * strides[dimension++]), ...);
    return data[offset];
  }

  LB_WRAP_ANYWHERE bool empty() const {
    for (int i = 0; i < rank; ++i) {
      if (extents[i] == 0) return true;
    }
    return false;
  }
};

class Call {
 public:
  explicit Call(const lb_call& call) : call_(call) {}

  std::int64_t integer(const char* name) const { return param(name).integer; }
  float real(const char* name) const { return param(name).real; }
  std::string text(const char* name) const { return param(name).text; }

  // Refuses the case unless the parameter has this value.
  void require(const char* name, const std::string& value) const {
    if (text(name) != value) throw Refusal("it takes only " + std::string(name) + "=" + value);
  }

  // Whether an optional tensor is there.
  bool has(const char* name) const { return lb_find_tensor(&call_, name) != nullptr; }

  // T is as wide as an element, or a byte. Refuses the case unless one stride describes the tensor.
  template <class T>
  CallTensor<T> tensor(const char* name) const {
    constexpr int kBytes = sizeof(T);
    const lb_tensor& found = typed(name, kBytes);
    if (!lies_in_rows(found, *lb_find_view(&call_, name)))
      throw Refusal(std::string(name) + " does not lie in rows, and the plugin takes it by tensor()");
    return {static_cast<T*>(found.data), found.batch, found.rows, found.cols, found.pitch / kBytes};
  }

  // For a LASTBIT_STRIDED_KERNEL. T is as in tensor().
  template <class T>
  StridedTensor<T> strided(const char* name) const {
    constexpr int kBytes = sizeof(T);
    StridedTensor<T> made{static_cast<T*>(typed(name, kBytes).data), 0, {}, {}};
    const lb_view& view = *lb_find_view(&call_, name);
    for (; made.rank < view.rank; ++made.rank) {
      made.extents[made.rank] = view.extents[made.rank];
      made.strides[made.rank] = view.strides[made.rank] / kBytes;
    }
    return made;
  }

  // The kernel does not compute this output, which is then reported as not judged.
  void omit(const char* output) const { call_.omit(&call_, output); }

  CallStream stream() const { return static_cast<CallStream>(call_.stream); }

  // As many bytes as LASTBIT_SCRATCH asked for.
  void* scratch() const { return call_.scratch; }

  const lb_call& raw() const { return call_; }

 private:
  template <class Named>
  static std::invalid_argument absent(const std::string& kind, const char* name, const Named* all,
                                      std::size_t count) {
    std::string message = "no such " + kind + ": the plugin asks for '" + name + "', and the call has";
    for (std::size_t i = 0; i < count; ++i) message += std::string(" ") + all[i].name;
    return std::invalid_argument(message);
  }

  const lb_tensor& typed(const char* name, int bytes) const {
    const lb_tensor* found = lb_find_tensor(&call_, name);
    if (found == nullptr) throw absent("tensor", name, call_.tensors, call_.tensor_count);
    if (bytes != 1 && 8 * bytes != element_bits(found->format)) {
      throw Refusal(std::string(name) + " is " + found->format + ", and the plugin takes elements of " +
                    std::to_string(bytes) + " bytes");
    }
    return *found;
  }

  static bool lies_in_rows(const lb_tensor& tensor, const lb_view& view) {
    if (tensor.batch == 0 || tensor.rows == 0 || tensor.cols == 0) return true;
    std::int64_t stride = tensor.pitch;
    for (int i = view.rank - 2; i >= 0; stride *= view.extents[i--]) {
      if (view.extents[i] > 1 && view.strides[i] != stride) return false;
    }
    return tensor.cols == 1 || view.strides[view.rank - 1] == (element_bits(tensor.format) + 7) / 8;
  }

  const lb_param& param(const char* name) const {
    const lb_param* found = lb_find_param(&call_, name);
    if (found == nullptr) throw absent("parameter", name, call_.params, call_.param_count);
    return *found;
  }

  const lb_call& call_;
};

// Hidden, since a process may load several plugins.
#pragma GCC visibility push(hidden)
namespace wrap {

struct Op {
  void (*run)(const Call& call);
  std::size_t (*scratch_bytes)(const Call& call);
  bool takes_strides;
};

inline std::map<std::string, Op>& ops() {
  static std::map<std::string, Op> all;
  return all;
}

inline const char* launch_error() {
#if defined(__HIP__)
  if (const hipError_t error = hipGetLastError(); error != hipSuccess) return hipGetErrorString(error);
#elif defined(__CUDACC__)
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) return cudaGetErrorString(error);
#endif
  return nullptr;
}

inline lb_result run(const lb_subject* /*self*/, const lb_call* call) {
  try {
    ops().at(call->op).run(Call(*call));
    if (const char* error = launch_error()) throw std::runtime_error(std::string("launch refused: ") + error);
    return LB_RESULT_OK;
  } catch (const std::exception& thrown) {
    call->explain(call, thrown.what());
    return dynamic_cast<const Refusal*>(&thrown) != nullptr ? LB_RESULT_UNSUPPORTED : LB_RESULT_ERROR;
  }
}

inline std::size_t scratch_bytes(const lb_subject* /*self*/, const lb_call* call) {
  try {
    const auto ask = ops().at(call->op).scratch_bytes;
    return ask == nullptr ? 0 : ask(Call(*call));
  } catch (const Refusal&) {
    return 0;  // run() will refuse it too.
  }
}

inline lb_subject subject(const char* name, decltype(lb_subject::run) runner, const char* memory = nullptr) {
  static const std::string names = [] {
    std::string all;
    for (const auto& op : ops()) all += op.second.run != nullptr ? op.first + " " : "";
    return all;
  }();
  lb_subject made{};
  made.abi_version = LB_ABI_VERSION;
  made.name = name;
  made.ops = names.c_str();
  made.run = runner;
  made.memory = memory;
  made.scratch_bytes = scratch_bytes;
  made.flags = LASTBIT_FLAGS;
  for (const auto& op : ops()) made.flags |= op.second.takes_strides ? LB_SUBJECT_STRIDES : 0;
  return made;
}

#if defined(LB_EMULATOR)
template <int Lanes>
lb_result run_emulated(const lb_subject* self, const lb_call* call) {
  return emu::run_call(Lanes, run, self, call);
}
#elif defined(LB_PTX)
inline lb_result run_as_ptx(const lb_subject* self, const lb_call* call) {
  return ptx::run_cuda_call(run, self, call);
}
#endif

}  // namespace wrap
#pragma GCC visibility pop

}  // namespace lb

// NOLINTNEXTLINE(misc-definitions-in-headers): weak, so each source of a plugin may include this.
__attribute__((weak)) const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subjects[] = {
#if defined(__HIP__)
      lb::wrap::subject("hip", lb::wrap::run, "hip"),
#elif defined(LB_PTX)
      lb::wrap::subject("ptx", lb::wrap::run_as_ptx),
#elif defined(__CUDACC__)
      lb::wrap::subject("cuda", lb::wrap::run, "cuda"),
#elif !defined(LB_EMULATOR)
      lb::wrap::subject("host", lb::wrap::run),
#else
#if defined(LB_EMULATOR_32_LANES) || !defined(LB_EMULATOR_64_LANES)
      lb::wrap::subject("emu", lb::wrap::run_emulated<32>),
#endif
#if defined(LB_EMULATOR_64_LANES)
      lb::wrap::subject("emu64", lb::wrap::run_emulated<64>),
#endif
#endif
  };
  return index < sizeof subjects / sizeof subjects[0] ? &subjects[index] : nullptr;
}

#if defined(LB_EMULATOR)
// NOLINTNEXTLINE(misc-definitions-in-headers): weak too.
__attribute__((weak)) const char* lb_caveat(size_t index) { return lb::emu::caveat(index); }
#endif

#define LB_WRAP_DEFINE(Result, field, op, call)                                                              \
  static Result lb_##field##_##op(const lb::Call&);                                                          \
  [[maybe_unused]] static const auto lb_has_##field##_##op = lb::wrap::ops()[#op].field = lb_##field##_##op; \
  static Result lb_##field##_##op(const lb::Call& call)

// Heads the function that computes `op`, or launches its kernels on call.stream().
#define LASTBIT_KERNEL(op, call) LB_WRAP_DEFINE(void, run, op, call)

// The same, for a kernel that takes tensors by call.strided(). --layouts may then ask for any strides.
#define LASTBIT_STRIDED_KERNEL(op, call)                                                                \
  [[maybe_unused]] static const bool lb_takes_strides_##op = lb::wrap::ops()[#op].takes_strides = true; \
  LB_WRAP_DEFINE(void, run, op, call)

// Heads a function that returns how many bytes of scratch space `op` needs. Tensors have no data yet.
#define LASTBIT_SCRATCH(op, call) LB_WRAP_DEFINE(std::size_t, scratch_bytes, op, call)
