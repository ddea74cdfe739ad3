// lastbit._ptx: the PTX executor. It is a module apart, since the executor needs a newer CPU than the rest.
#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

#include "emulator/ptx/runtime/device.h"

namespace lb::ptx {
namespace {

namespace nb = nanobind;

using Shape = std::array<std::uint32_t, 3>;
using Memory = std::tuple<std::string, std::uintptr_t, std::size_t>;  // A name, an address and bytes.

struct LoadedModule {
  std::shared_ptr<Module> module;
};

Result launch_by_name(const LoadedModule& loaded, const std::string& name, Shape grid, Shape block,
                      Shape cluster, std::size_t shared_bytes, bool is_cooperative, bool may_fuse,
                      const nb::bytes& arguments, const std::vector<Memory>& memory) {
  const Kernel* kernel = loaded.module->find_kernel(name);
  if (kernel == nullptr) throw nb::key_error(name.c_str());
  if (arguments.size() != kernel->parameter_bytes)
    throw nb::value_error("the arguments do not fit the kernel");
  std::vector<Region> regions;
  regions.reserve(memory.size());
  for (const auto& [label, address, bytes] : memory)
    regions.push_back({label, std::bit_cast<void*>(address), bytes});
  return launch(loaded.module, *kernel,
                {.grid = std::bit_cast<Dim3>(grid),
                 .block = std::bit_cast<Dim3>(block),
                 .cluster = std::bit_cast<Dim3>(cluster),
                 .dynamic_shared_bytes = shared_bytes,
                 .is_cooperative = is_cooperative,
                 .arguments = {static_cast<const std::byte*>(arguments.data()), arguments.size()},
                 .regions = regions},
                may_fuse);
}

nb::bytes tensor_map(int data_type, std::uintptr_t address, const std::vector<std::uint64_t>& extents,
                     const std::vector<std::uint64_t>& strides, const std::vector<std::uint32_t>& box,
                     int swizzle, int fills_with_nan) {
  TiledTensor tensor{.data_type = data_type,
                     .rank = static_cast<std::uint32_t>(extents.size()),
                     .data = std::bit_cast<void*>(address),
                     .swizzle = swizzle,
                     .fills_with_nan = fills_with_nan};
  if (extents.size() > std::size(tensor.extents) || strides.size() + 1 != extents.size() ||
      box.size() != extents.size())
    throw nb::value_error("a tensor map has 1 to 5 dimensions, in its extents, strides and box alike");
  std::ranges::copy(extents, tensor.extents);
  std::ranges::copy(strides, tensor.strides);
  std::ranges::copy(box, tensor.box);
  alignas(64) char map[128] = {};
  if (const std::string reason = encode_tensor_map(tensor, map); !reason.empty())
    throw nb::value_error(reason.c_str());
  return nb::bytes(map, sizeof map);
}

std::string demangle(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain && name.starts_with("_Z") ? plain.get() : name;
}

// From the address of a subject's run() to that of one which calls it on the device.
std::uintptr_t on_device(std::uintptr_t address) {
  using Run = decltype(lb_subject::run);
  static Run inner = nullptr;
  inner = std::bit_cast<Run>(address);
  const Run outer = [](const lb_subject* self, const lb_call* call) {
    return run_call_in_place(inner, self, call);
  };
  return std::bit_cast<std::uintptr_t>(outer);
}

}  // namespace

NB_MODULE(_ptx, module) {
  const nb::exception<Refusal> refusal(module, "Refusal");
  module.attr("multiprocessors") = kMultiprocessors;
  nb::enum_<Result::Status>(module, "Status")
      .value("ok", Result::Status::ok)
      .value("refused", Result::Status::refused)
      .value("fault", Result::Status::fault);
  nb::class_<Result>(module, "Result").def_ro("status", &Result::status).def_ro("message", &Result::message);
  nb::class_<Parameter>(module, "Parameter")
      .def_ro("type", &Parameter::type)
      .def_ro("offset", &Parameter::offset)
      .def_ro("bytes", &Parameter::bytes);
  nb::class_<Kernel>(module, "Kernel")
      .def_ro("name", &Kernel::name)
      .def_ro("parameters", &Kernel::parameters, nb::rv_policy::copy)
      .def_ro("parameter_bytes", &Kernel::parameter_bytes);
  nb::class_<LoadedModule>(module, "Module")
      .def(nb::new_([](std::string text) { return LoadedModule{std::make_shared<Module>(std::move(text))}; }))
      .def("kernels", [](const LoadedModule& loaded) { return loaded.module->kernels(); })
      .def("variables",
           [](const LoadedModule& loaded) {
             std::vector<Memory> all;
             for (const Variable& variable : loaded.module->variables())
               all.emplace_back(variable.name, std::bit_cast<std::uintptr_t>(variable.data), variable.bytes);
             return all;
           })
      .def("launch", launch_by_name);
  module.def("tensor_map", tensor_map);
  module.def("demangle", demangle);
  module.def("on_device", on_device);
  module.def("add_caveat", add_caveat);
}

}  // namespace lb::ptx
