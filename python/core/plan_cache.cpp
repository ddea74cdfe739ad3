// Finds the plan for a call on PyTorch's tensors, with no Python run and nothing of PyTorch's linked.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "properties/ops.h"
#include "python/core/plan.h"

namespace lastbit::python {
namespace {

// The start of DLPackExchangeAPI, in version 1 of dlpack.h.
struct DlpackExchange {
  std::uint32_t major;
  std::uint32_t minor;
  const void* older_api;
  void (*owning_functions[3])();
  int (*borrow)(void* object, nb::dlpack::dltensor* tensor);
};

// Null before PyTorch 2.10.
const DlpackExchange* exchange_of(nb::handle tensor_type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* exchange = static_cast<const DlpackExchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return exchange->major == 1 && exchange->borrow != nullptr ? exchange : nullptr;
}

std::string_view text_of(nb::handle string) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<std::size_t>(size)};
}

// All that a plan may depend on, as bytes. Each value has a tag, so that no two calls have one key.
struct Key {
  std::string bytes;

  template <class... Values>
  bool add(char tag, const Values&... values) {
    bytes += tag;
    (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
    return true;
  }

  template <class Element>
  bool add_array(const Element* elements, std::size_t count) {
    add('[', count);
    bytes.append(reinterpret_cast<const char*>(elements), count * sizeof(Element));
    return true;
  }
};

std::vector<nb::handle> values_of(const nb::args& args, const nb::kwargs& kwargs) {
  std::vector<nb::handle> values;
  values.reserve(args.size() + kwargs.size());
  for (const nb::handle value : args) values.push_back(value);
  for (const auto [name, value] : kwargs) values.push_back(value);
  return values;
}

// Called as `planner` is, it runs the plan that `planner` gives, or gave for such arguments before.
class PlanCache {
 public:
  PlanCache(const std::string& op, nb::callable planner, nb::handle torch)
      : planner_(std::move(planner)),
        tensor_type_(torch.attr("Tensor")),
        parameter_type_(torch.attr("nn").attr("Parameter")),
        dtype_type_(torch.attr("dtype")),
        is_negated_(tensor_type_.attr("is_neg")),
        exchange_(exchange_of(tensor_type_)) {
    for (const Param& param : find_op(all_ops(), op).params) {
      if (param.kind == Param::Kind::seed) seeds_.push_back(param.name);
    }
  }

  nb::object call(const nb::args& args, const nb::kwargs& kwargs) {
    constexpr std::size_t kMostPlans = 4096;
    const std::optional<std::string> key = key_of(args, kwargs);
    const auto found = key ? plans_.find(*key) : plans_.end();
    const bool is_new = found == plans_.end();
    const nb::object held = is_new ? planner_(*args, **kwargs) : found->second;
    Plan& plan = nb::cast<Plan&>(held);
    if (is_new && key && plan.is_reusable) {
      if (plans_.size() == kMostPlans) std::exchange(plans_, {});
      plans_.emplace(*key, held);
    }
    return plan.run(values_of(args, kwargs));
  }

  std::size_t size() const { return plans_.size(); }

 private:
  std::optional<std::string> key_of(const nb::args& args, const nb::kwargs& kwargs) const {
    Key key;
    key.bytes.reserve(512);
    for (const nb::handle value : args) {
      if (!add_value(key, value, false)) return std::nullopt;
    }
    for (const auto [keyword, value] : kwargs) {
      const std::string_view name = text_of(keyword);
      key.add('=');
      key.add_array(name.data(), name.size());
      if (!add_value(key, value, std::ranges::count(seeds_, name) > 0)) return std::nullopt;
    }
    return std::move(key.bytes);
  }

  // False for a value that only the planner understands.
  bool add_value(Key& key, nb::handle value, bool is_seed) const {
    const nb::handle type = value.type();
    if (type.is(tensor_type_) || type.is(parameter_type_)) return add_tensor(key, value);
    if (value.is_none() || PyBool_Check(value.ptr()) || type.is(dtype_type_))
      return key.add('p', std::bit_cast<std::uintptr_t>(value.ptr()));
    if (PyFloat_Check(value.ptr())) return key.add('f', PyFloat_AsDouble(value.ptr()));
    if (PyUnicode_CheckExact(value.ptr())) {
      const std::string_view word = text_of(value);
      return key.add_array(word.data(), word.size());
    }
    if (!PyLong_CheckExact(value.ptr())) return false;
    // A seed changes with every call, so all that are legal or illegal alike share a plan.
    if (int64_t number = 0; nb::try_cast(value, number))
      return is_seed ? key.add('s', number < 0) : key.add('i', number);
    std::uint64_t large = 0;
    return is_seed && nb::try_cast(value, large) && key.add('s', false);
  }

  bool add_tensor(Key& key, nb::handle value) const {
    nb::dlpack::dltensor tensor;
    if (exchange_ == nullptr || exchange_->borrow(value.ptr(), &tensor) != 0) {
      PyErr_Clear();
      return false;
    }
    if (nb::cast<bool>(is_negated_(value))) return false;
    // Some wrappers pass for plain tensors, and have no memory.
    return key.add('t', tensor.device, tensor.dtype, tensor.data == nullptr) &&
           key.add_array(tensor.shape, tensor.ndim) && key.add_array(tensor.strides, tensor.ndim);
  }

  nb::callable planner_;
  nb::object tensor_type_;
  nb::object parameter_type_;
  nb::object dtype_type_;
  nb::object is_negated_;
  const DlpackExchange* exchange_;
  std::vector<std::string> seeds_;
  std::unordered_map<std::string, nb::object> plans_;
};

// As a slot, since a method named __call__ would unpack the arguments and pack them again.
PyObject* call_cache(PyObject* self, PyObject* args, PyObject* kwargs) {
  try {
    const nb::kwargs keywords = kwargs == nullptr ? nb::kwargs() : nb::borrow<nb::kwargs>(kwargs);
    return nb::inst_ptr<PlanCache>(self)->call(nb::borrow<nb::args>(args), keywords).release().ptr();
  } catch (...) {
    // A bound function turns it into Python's exception.
    const auto rethrow = [error = std::current_exception()] { std::rethrow_exception(error); };
    return PyObject_CallNoArgs(nb::cpp_function(rethrow).ptr());
  }
}

}  // namespace

void bind_plans(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Plan::Slot>(module, "Slot")
      .def(nb::init<int, nb::object, int64_t, int64_t>(), "argument"_a, "make"_a.none(), "pitch"_a, "span"_a);
  nb::class_<Plan::Gpu>(module, "PlanGpu").def(nb::init<int, nb::object, nb::object, nb::object>());
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<const Params&, std::vector<Plan::Slot>, nb::object, nb::object,
                    std::optional<Plan::Gpu>>(),
           "call"_a, "slots"_a, "address"_a, "pack"_a.none(), "gpu"_a.none())
      .def("keep_apart", &Plan::keep_apart)
      .def("launch_on", &Plan::launch_on, "backend"_a, "allocator"_a, "seeds"_a)
      .def("compute_by", &Plan::compute_by)
      .def_rw("is_reusable", &Plan::is_reusable)
      .def("__call__", [](Plan& plan, const nb::args& args, const nb::kwargs& kwargs) {
        return plan.run(values_of(args, kwargs));
      });
  static const PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(call_cache)}, {}};
  nb::class_<PlanCache>(module, "PlanCache", nb::type_slots(kSlots))
      .def(nb::init<const std::string&, nb::callable, nb::handle>())
      .def("size", &PlanCache::size);
  module.def("kernel_ops", kernel_ops);
}

}  // namespace lastbit::python
