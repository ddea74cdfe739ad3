#include "harness/base/install.h"
#include "harness/base/text.h"
#include "harness/worker/plugin_subject.h"
#include "harness/worker/serve.h"
#include "properties/ops.h"
#include "python/core/bindings.h"

namespace lastbit::python {
namespace {

std::uintptr_t address_of(const void* pointer) { return std::bit_cast<std::uintptr_t>(pointer); }

// Runs `work` on the lastbit._gpu.Gpu that is the context, and gives its error as an lb_device does.
template <class Work>
const char* on_gpu(void* context, const Work& work) {
  static std::string failure;
  try {
    work(nb::handle(static_cast<PyObject*>(context)));
    return nullptr;
  } catch (const nb::python_error& error) {
    failure = split(nb::str(error.value()).c_str(), '\n').front();
    return failure.c_str();
  }
}

lb_device device_table(nb::handle of) {
  return {
      .context = of.ptr(),
      .open =
          [](void* context, const char** description, void**) {
            static std::string name;
            return on_gpu(context, [&](nb::handle gpu) {
              name = nb::cast<std::string>(gpu.attr("description"));
              *description = name.c_str();
            });
          },
      .allocate =
          [](void* context, std::size_t bytes, void** memory) {
            return on_gpu(context, [&](nb::handle gpu) {
              *memory = std::bit_cast<void*>(nb::cast<std::uintptr_t>(gpu.attr("allocate")(bytes)));
            });
          },
      .release =
          [](void* context, void* memory) {
            return on_gpu(context, [&](nb::handle gpu) { gpu.attr("release")(address_of(memory)); });
          },
      .copy =
          [](void* context, void* to, const void* from, std::size_t bytes, void*) {
            return on_gpu(context,
                          [&](nb::handle gpu) { gpu.attr("copy")(address_of(to), address_of(from), bytes); });
          },
      .synchronize = [](void* context,
                        void*) { return on_gpu(context, [](nb::handle gpu) { gpu.attr("synchronize")(); }); },
      .synchronize_all =
          [](void* context) {
            return on_gpu(context, [](nb::handle gpu) { gpu.attr("synchronize_all")(); });
          },
      .delay =
          [](void* context, double microseconds, void*) {
            return on_gpu(context, [&](nb::handle gpu) { gpu.attr("delay")(microseconds); });
          },
  };
}

// PyTorch has no kernel that lets the next one start early, which shows a launch that lacks its wait. So late
// inputs come by that of our own backend. Null if there is none that runs on this GPU.
decltype(lb_device::copy_late) borrowed_copy_late(nb::handle gpu) {
  static const lb_device* ours = nullptr;
  static void* stream = nullptr;
  if (!nb::cast<bool>(gpu.attr("can_start_early"))) return nullptr;
  try {
    ours = load_subjects(backend_library("cuda")).front()->device;
  } catch (const Error&) {
    return nullptr;
  }
  stream = std::bit_cast<void*>(nb::cast<std::uintptr_t>(gpu.attr("stream").attr("cuda_stream")));
  const auto copy_late = [](void*, const lb_copy* copies, std::size_t count, double microseconds, void*) {
    return ours->copy_late(ours->context, copies, count, microseconds, stream);
  };
  return copy_late(nullptr, nullptr, 0, 0, nullptr) == nullptr ? +copy_late : nullptr;
}

// What the subject's run() needs, beyond an lb_call.
struct Function {
  nb::callable call;
  const Invocation* invocation = nullptr;
};

lb_result run_function(const lb_subject* self, const lb_call* call) {
  const Function& function = *static_cast<Function*>(self->context);
  const Definition& definition = function.invocation->definition;
  const Op& op = definition.name.empty()
                     ? find_op(all_ops(), call->op).taking(names_of(function.invocation->arguments))
                     : lasting_op(definition);
  Params params(op);
  for (const Param& param : op.params)
    params.set(param.name, param.parse(lb_find_param(call, param.name.c_str())->text));
  std::vector<std::tuple<std::uintptr_t, std::vector<int64_t>, bool>> places;
  for (const TensorSpec& spec : op.tensors(params)) {
    const lb_view& view = call->views[places.size()];
    places.emplace_back(address_of(view.data),
                        std::vector(view.strides, view.strides + (spec.is_scalar ? 0 : view.rank)),
                        view.in_place_of != nullptr || (op.definition && spec.role == Role::in_out));
  }
  try {
    const auto [result, reason, omitted] =
        nb::cast<std::tuple<lb_result, std::string, std::vector<std::string>>>(
            function.call(params, places, function.invocation->scratch_poison,
                          function.invocation->launch == Launch::plain, function.invocation->config));
    call->explain(call, printable(reason).c_str());
    for (const std::string& output : omitted) call->omit(call, output.c_str());
    return result;
  } catch (const nb::python_error& error) {
    // The worker catches whatever the kernel raises, so this is no finding.
    throw Error(error.what());
  }
}

// `around` is None, or gives for the address of a run() that of another which calls it.
decltype(lb_subject::run) run_through(nb::handle around) {
  if (around.is_none()) return run_function;
  const auto outer = nb::cast<std::uintptr_t>(around(std::bit_cast<std::uintptr_t>(&run_function)));
  return std::bit_cast<decltype(lb_subject::run)>(outer);
}

// Whether the function keeps to the current stream, is repeatable, and is batch invariant.
using Promises = std::tuple<bool, bool, bool>;

void serve_function(const std::string& name, const nb::callable& call, const nb::callable& annotate,
                    nb::handle gpu, const Promises& promises, const std::vector<std::string>& caveats,
                    nb::handle around) {
  Function function{call};
  const std::string ops = join(names_of(all_ops()), " ");
  const auto [on_stream, repeatable, batch_invariant] = promises;
  lb_device device = device_table(gpu);
  if (!on_stream) device.delay = nullptr;
  if (on_stream && !gpu.is_none()) device.copy_late = borrowed_copy_late(gpu);
  const lb_subject table{.abi_version = LB_ABI_VERSION,
                         .name = name.c_str(),
                         .ops = ops.c_str(),
                         .run = run_through(around),
                         .device = gpu.is_none() ? nullptr : &device,
                         .flags = LB_SUBJECT_NO_GRAPHS | LB_SUBJECT_STRIDES |
                                  (repeatable ? LB_SUBJECT_REPEATABLE : 0) |
                                  (batch_invariant ? LB_SUBJECT_BATCH_INVARIANT : 0),
                         .context = &function};
  PluginSubject subject(table);
  const nb::gil_scoped_release unlocked;
  become_worker();
  serve({.info = subject.info()}, [&](const Invocation& invocation, Arena arena) {
    const nb::gil_scoped_acquire locked;
    function.invocation = &invocation;
    Outcome outcome = subject.run_in(invocation, arena);
    outcome.caveats.insert(caveats.begin(), caveats.end());
    annotate(nb::cast(&outcome, nb::rv_policy::reference));
    return outcome;
  });
}

}  // namespace

void bind_serving(nb::module_& module) {
  nb::enum_<lb_result>(module, "Result")
      .value("ok", LB_RESULT_OK)
      .value("unsupported", LB_RESULT_UNSUPPORTED)
      .value("error", LB_RESULT_ERROR)
      .value("fault", LB_RESULT_FAULT);
  module.attr("too_little_memory") = kTooLittleMemory;
  module.def("serve", serve_function, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("refuse_to_serve", [](const std::string& reason) { serve({.error = printable(reason)}, {}); });
}

}  // namespace lastbit::python
