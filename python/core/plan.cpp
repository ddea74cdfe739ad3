#include "python/core/plan.h"

#include "harness/base/install.h"
#include "harness/base/text.h"
#include "harness/judge/arena.h"

namespace lastbit::python {
namespace {

constexpr std::intptr_t kScratchAlignment = 256;

const lb_subject& loaded_backend(const std::string& name) {
  static std::map<std::string, const lb_subject*> loaded;  // Under the interpreter's lock.
  try {
    if (!loaded.contains(name)) loaded[name] = &choose_subject(load_subjects(backend_library(name)), name);
  } catch (const Error& error) {
    fail("the backend {} cannot run here: {}", name, error.what());
  }
  return *loaded[name];
}

// Makes the GPU, if there is one, the current one for a while.
class Visit {
 public:
  explicit Visit(const std::optional<Plan::Gpu>& gpu)
      : gpu_(gpu), previous_(gpu ? nb::cast<int>(gpu->enter()) : 0) {}
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  ~Visit() {
    if (!gpu_ || previous_ == gpu_->index) return;
    try {
      gpu_->leave(previous_);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(gpu_->leave);
    }
  }

 private:
  const std::optional<Plan::Gpu>& gpu_;
  int previous_;
};

}  // namespace

Plan::Plan(const Params& params, std::vector<Slot> slots, nb::object address, nb::object pack,
           std::optional<Gpu> gpu)
    : params_(params),
      slots_(std::move(slots)),
      address_(std::move(address)),
      pack_(std::move(pack)),
      gpu_(std::move(gpu)),
      invocation_{.op = params.op().name, .arguments = arguments_of(params)} {
  for (const TensorSpec& spec : params.op().tensors(params)) {
    const std::size_t index = invocation_.tensors.size();
    const int64_t pitch = slots_.at(index).pitch;
    if (spec.is_written()) written_.push_back(index);
    invocation_.tensors.push_back({spec.name, std::string(spec.format->name), spec.shape.batch,
                                   spec.shape.rows, spec.shape.cols, pitch,
                                   View::of_rows(*spec.format, spec.shape, pitch)});
  }
}

void Plan::keep_apart(std::vector<std::pair<std::size_t, std::size_t>> pairs, nb::object check) {
  apart_ = std::move(pairs);
  check_apart_ = std::move(check);
}

void Plan::launch_on(const std::string& backend, const nb::callable& allocator,
                     const std::map<std::string, std::size_t>& seeds) {
  backend_ = backend;
  for (const auto& [name, argument] : seeds) seeds_.emplace_back(params_.op().index_of(name), argument);
  const Visit visit(gpu_);
  call_.emplace(loaded_backend(backend), invocation_, nullptr);
  if (gpu_) call_->ignore_launches();
  if (call_->scratch_bytes() > 0) make_scratch_ = allocator(call_->scratch_bytes() + kScratchAlignment - 1);
}

nb::object Plan::run(std::span<const nb::handle> arguments) {
  const Visit visit(gpu_);
  std::vector<nb::object> tensors;
  std::vector<std::intptr_t> addresses;
  tensors.reserve(slots_.size());
  addresses.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    tensors.push_back(slot.argument < 0     ? slot.make()
                      : slot.make.is_none() ? nb::borrow(arguments[slot.argument])
                                            : slot.make(arguments[slot.argument]));
    addresses.push_back(nb::cast<std::intptr_t>(address_(tensors.back())));
  }
  require_apart(addresses);
  if (call_) {
    launch(arguments, addresses);
  } else {
    compute_(tensors);
  }
  nb::list outputs;
  for (const std::size_t index : written_) outputs.append(tensors[index]);
  return pack_.is_none() ? outputs : pack_(outputs);
}

void Plan::require_apart(std::span<const std::intptr_t> addresses) const {
  for (const auto& [one, other] : apart_) {
    const std::intptr_t distance = addresses[other] - addresses[one];
    if (distance < slots_[one].span && -distance < slots_[other].span) check_apart_(one, other, distance);
  }
}

void Plan::launch(std::span<const nb::handle> arguments, std::span<const std::intptr_t> addresses) {
  std::vector<int64_t> seeds;
  seeds.reserve(seeds_.size());
  for (const auto& [param, argument] : seeds_)
    seeds.push_back(static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(arguments[argument].ptr())));
  const nb::object scratch = make_scratch_ ? make_scratch_() : nb::object();
  const std::intptr_t scratch_address = scratch ? nb::cast<std::intptr_t>(address_(scratch)) : 0;
  const std::intptr_t stream = gpu_ ? nb::cast<std::intptr_t>(gpu_->stream()) : 0;

  const nb::gil_scoped_release unlocked;
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < seeds.size(); ++i) call_->set_integer(seeds_[i].first, seeds[i]);
  for (std::size_t i = 0; i < addresses.size(); ++i) call_->set_data(i, std::bit_cast<void*>(addresses[i]));
  call_->set_scratch(std::bit_cast<void*>(round_up(scratch_address, kScratchAlignment)));
  call_->set_stream(std::bit_cast<void*>(stream));
  const Outcome outcome = call_->run();
  if (outcome.status != Outcome::Status::ok) fail("on {}: {}", backend_, outcome.message);
}

std::vector<std::string> kernel_ops() { return words_of(loaded_backend("emu").ops); }

}  // namespace lastbit::python
