#include "harness/plugin.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "harness/install.h"
#include "harness/stopwatch.h"
#include "harness/text.h"

namespace lastbit {
namespace {

constexpr int64_t kScratchGuardBytes = 256;

constexpr lb_device kHostDevice{
    .context = nullptr,
    .open = [](void*, const char**, void**) -> const char* { return nullptr; },
    .allocate = [](void*, std::size_t bytes, void** memory) -> const char* {
      return posix_memalign(memory, 256, bytes) == 0 ? nullptr : "out of memory";
    },
    .release = [](void*, void* memory) -> const char* {
      std::free(memory);
      return nullptr;
    },
    .copy = [](void*, void* to, const void* from, std::size_t bytes, void*) -> const char* {
      std::memcpy(to, from, bytes);
      return nullptr;
    },
    .synchronize = [](void*, void*) -> const char* { return nullptr; },
};

const lb_device& device_of(const lb_subject& subject) {
  if (subject.device != nullptr) return *subject.device;
  if (subject.memory == nullptr) return kHostDevice;
  const std::string memory = subject.memory;
  if (memory != "cuda" && memory != "hip") {
    fail("its memory is '{}'. Legal values: NULL for host memory, cuda, hip", memory);
  }
  return *load_subjects(backend_library(memory)).front()->device;
}

void grow(const Device& device, Device::Buffer& buffer, int64_t& capacity, int64_t bytes) {
  if (bytes <= capacity) return;
  buffer.reset();
  capacity = 0;
  const int64_t roomy = std::max<int64_t>(bytes, 4 << 20);
  buffer = device.allocate(roomy);
  capacity = roomy;
}

Outcome& outcome_of(const lb_call* call) { return *static_cast<Outcome*>(call->harness); }

}  // namespace

std::vector<const lb_subject*> load_subjects(const std::string& path) {
  // An absolute path, since dlopen would look for a bare file name among the system's libraries.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("it cannot be loaded: {}", dlerror());
  const auto entry = reinterpret_cast<decltype(&lb_subjects)>(dlsym(library, "lb_subjects"));
  if (entry == nullptr) fail("it is not a lastbit plugin: it exports no lb_subjects()");

  constexpr std::size_t kMaxSubjects = 64;
  std::vector<const lb_subject*> subjects;
  while (const lb_subject* subject = entry(subjects.size())) {
    if (subjects.size() == kMaxSubjects) fail("its lb_subjects() must return NULL past the last subject");
    if (subject->abi_version >> 16 != LB_ABI_MAJOR || (subject->abi_version & 0xFFFFU) > LB_ABI_MINOR) {
      fail("it was built for plugin ABI {}.{}, and this lastbit has {}.{}", subject->abi_version >> 16,
           subject->abi_version & 0xFFFFU, LB_ABI_MAJOR, LB_ABI_MINOR);
    }
    if (subject->name == nullptr || subject->ops == nullptr || subject->run == nullptr) {
      fail("its subject {} lacks one of name, ops and run", subjects.size());
    }
    subjects.push_back(subject);
  }
  if (subjects.empty()) fail("its lb_subjects() returns no subject");
  return subjects;
}

const lb_subject& choose_subject(const std::vector<const lb_subject*>& subjects, const std::string& name) {
  std::vector<std::string> names;
  for (const lb_subject* subject : subjects) {
    if (name.empty() || subject->name == name) return *subject;
    names.emplace_back(subject->name);
  }
  fail("it has no subject '{}'. Its subjects: {}", name, join(names));
}

Device::Device(const lb_device& table) : table_(&table) {
  const char* description = "";
  if (const char* failure = table.open(table.context, &description, &stream_)) throw Error(failure);
  description_ = description;
  if (description_.empty() && &table != &kHostDevice) description_ = "a device";
}

Device::Buffer Device::allocate(int64_t bytes) const {
  void* memory = nullptr;
  if (const char* failure = table_->allocate(table_->context, std::max<int64_t>(bytes, 1), &memory)) {
    fail("cannot allocate {} bytes for the tensors: {}", with_commas(bytes), failure);
  }
  return {static_cast<std::uint8_t*>(memory),
          [table = table_](void* owned) { table->release(table->context, owned); }};
}

void Device::copy(void* to, const void* from, int64_t bytes) const {
  if (bytes > 0) require(table_->copy(table_->context, to, from, bytes, stream_));
}

void Device::synchronize() const { require(table_->synchronize(table_->context, stream_)); }

BoundCall::BoundCall(const lb_subject& subject, const Invocation& invocation, void* stream)
    : subject_(subject) {
  for (const Argument& argument : invocation.arguments) {
    params_.push_back({argument.name.c_str(), argument.text.c_str(), argument.integer,
                       std::bit_cast<float>(argument.real_bits)});
  }
  for (const Placement& place : invocation.tensors) {
    tensors_.push_back({place.name.c_str(), place.format.c_str(), nullptr, place.batch, place.rows,
                        place.cols, place.pitch});
  }
  call_.op = invocation.op.c_str();
  call_.params = params_.data();
  call_.param_count = params_.size();
  call_.tensors = tensors_.data();
  call_.tensor_count = tensors_.size();
  call_.stream = stream;
  call_.schedule = invocation.schedule;
  call_.harness = &outcome_;
  call_.explain = [](const lb_call* call, const char* message) {
    outcome_of(call).message = message == nullptr ? "" : printable(message);
  };
  call_.launched = [](const lb_call* call, const char* variant, std::uint64_t blocks) {
    Outcome& outcome = outcome_of(call);
    if (variant != nullptr) outcome.variants.insert(variant);
    outcome.most_blocks = std::max(outcome.most_blocks, blocks);
  };
  if (subject.scratch_bytes != nullptr) call_.scratch_bytes = subject.scratch_bytes(&subject, &call_);
}

void BoundCall::set_arena(const Invocation& invocation, std::uint8_t* arena) {
  for (std::size_t i = 0; i < tensors_.size(); ++i) set_data(i, arena + invocation.tensors[i].begin);
}

Outcome BoundCall::run() {
  outcome_ = {};
  switch (subject_.run(&subject_, &call_)) {
    case LB_RESULT_OK: outcome_.status = Outcome::Status::ok; break;
    case LB_RESULT_UNSUPPORTED: outcome_.status = Outcome::Status::unsupported; break;
    case LB_RESULT_FAULT: outcome_.status = Outcome::Status::fault; break;
    default: outcome_.status = Outcome::Status::error;
  }
  if (outcome_.status >= Outcome::Status::error && outcome_.message.empty())
    outcome_.message = "no reason given";
  return outcome_;
}

PluginSubject::PluginSubject(const lb_subject& subject) : subject_(subject), device_(device_of(subject)) {
  info_.name = subject.name;
  info_.device = device_.description();
  info_.all_parameters = (subject.flags & LB_SUBJECT_ALL_PARAMETERS) != 0;
  for (const std::string& op : words_of(subject.ops)) {
    std::set<std::string>& variants = info_.variants_by_op[op];
    for (std::size_t i = 0; subject.variant != nullptr; ++i) {
      const char* variant = subject.variant(&subject, op.c_str(), i);
      if (variant == nullptr) break;
      variants.insert(variant);
    }
  }
}

Outcome PluginSubject::run(const Invocation& invocation, double /*timeout_seconds*/,
                           const std::function<void(Arena)>& prepare,
                           const std::function<void(Arena)>& collect) {
  const std::lock_guard lock(mutex_);
  const Device::Buffer memory = Device(kHostDevice).allocate(invocation.arena_bytes);
  const Arena arena(memory.get(), invocation.arena_bytes);
  prepare(arena);
  Outcome outcome = run_in(invocation, arena);
  if (outcome.status == Outcome::Status::ok) collect(arena);
  return outcome;
}

Outcome PluginSubject::run_in(const Invocation& invocation, Arena arena) {
  const Stopwatch watch;
  Outcome outcome;
  try {
    outcome = transfer_and_run(invocation, arena);
  } catch (const DeviceFault& fault) {
    outcome.status = Outcome::Status::fault;
    outcome.message = fault.what();
  }
  outcome.seconds = watch.seconds();
  return outcome;
}

Outcome PluginSubject::transfer_and_run(const Invocation& invocation, Arena arena) {
  struct Transfer {
    Device::Buffer buffer;
    std::uint8_t* host;
    int64_t bytes;
  };
  std::vector<Transfer> transfers;
  BoundCall call(subject_, invocation, device_.stream());
  if (invocation.exact_allocations) {
    for (const Placement& place : invocation.tensors) {
      const int64_t lead = place.begin % 256;
      const int64_t bytes = lead + place.end - place.begin;
      transfers.push_back({device_.allocate(bytes), &arena[place.begin - lead], bytes});
      call.set_data(transfers.size() - 1, transfers.back().buffer.get() + lead);
    }
  } else if (info_.device.empty()) {
    call.set_arena(invocation, arena.data());
  } else {
    grow(device_, device_arena_, device_arena_bytes_, invocation.arena_bytes);
    transfers.push_back({device_arena_, arena.data(), invocation.arena_bytes});
    call.set_arena(invocation, device_arena_.get());
  }

  // Scratch space is poisoned and followed by a guard, unless a memory checker is to do both jobs.
  std::vector<std::uint8_t> scratch_image;
  Device::Buffer exact_scratch;
  if (call.scratch_bytes() > 0 && invocation.exact_allocations) {
    exact_scratch = device_.allocate(call.scratch_bytes());
    call.set_scratch(exact_scratch.get());
  } else if (call.scratch_bytes() > 0) {
    scratch_image.assign(call.scratch_bytes() + kScratchGuardBytes, invocation.scratch_poison);
    grow(device_, scratch_, scratch_bytes_, std::ssize(scratch_image));
    transfers.push_back({scratch_, scratch_image.data(), std::ssize(scratch_image)});
    call.set_scratch(scratch_.get());
  }

  for (const Transfer& transfer : transfers)
    device_.copy(transfer.buffer.get(), transfer.host, transfer.bytes);
  Outcome outcome = call.run();
  const bool ok = outcome.status == Outcome::Status::ok;
  for (const Transfer& transfer : transfers) {
    if (ok) device_.copy(transfer.host, transfer.buffer.get(), transfer.bytes);
  }
  device_.synchronize();
  if (ok && !scratch_image.empty() &&
      std::count(scratch_image.end() - kScratchGuardBytes, scratch_image.end(), invocation.scratch_poison) <
          kScratchGuardBytes) {
    outcome.status = Outcome::Status::error;
    outcome.message =
        text("scratch overrun: it wrote past the {} bytes that it asked for", call.scratch_bytes());
  }
  return outcome;
}

}  // namespace lastbit
