#include "harness/worker/plugin_subject.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "harness/base/install.h"
#include "harness/base/stopwatch.h"
#include "harness/base/text.h"
#include "harness/worker/serve.h"

namespace lastbit {
namespace {

constexpr int64_t kScratchGuardBytes = 256;
constexpr int64_t kMostScratchPoisoned = 16 << 20;
constexpr std::size_t kMostCaveats = 16;  // In case lb_caveat never gives NULL.

const lb_device& device_of(const lb_subject& subject) {
  if (subject.device != nullptr) return *subject.device;
  if (subject.memory == nullptr) return kHostDevice;
  const std::string memory = subject.memory;
  if (memory != "cuda" && memory != "hip") {
    fail("its memory is '{}'. Legal values: NULL for host memory, cuda, hip", memory);
  }
  return *load_subjects(backend_library(memory)).front()->device;
}

void* export_of(const lb_subject& subject, const char* name) {
  Dl_info where;
  if (dladdr(reinterpret_cast<void*>(subject.run), &where) == 0) return nullptr;
  void* library = dlopen(where.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return library == nullptr ? nullptr : dlsym(library, name);
}

void take_trace(const lb_trace* trace, Outcome& outcome) {
  if (trace == nullptr) return;
  outcome.coverage.assign(trace->branches, trace->branches + trace->branch_count);
  outcome.trace.is_kept = true;
  for (const lb_line& line : std::span(trace->lines, trace->line_count)) {
    outcome.trace.lines[line.file].insert(line.number);
    if (line.ran != 0) outcome.trace.lines_run[line.file].insert(line.number);
  }
  if (trace->left_open != nullptr) outcome.trace.left_open = printable(trace->left_open);
}

static_assert(LB_MAX_RANK == kMaxRank);

void set_dimensions(const View& from, int64_t cols, lb_view& view) {
  view.rank = from.rank;
  std::ranges::copy(from.extents, view.extents);
  std::ranges::copy(from.strides, view.strides);
  view.extents[view.rank - 1] = cols;
}

Outcome& outcome_of(const lb_call* call) { return *static_cast<Outcome*>(call->harness); }

// By the ABI (lb_call::explain), the words before a colon name the kind of failure.
void take_reason(const std::string& reason, Outcome& outcome) {
  outcome.message = reason;
  outcome.cause = reason.substr(0, reason.find(':'));
}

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

BoundCall::BoundCall(const lb_subject& subject, const Invocation& invocation, void* stream)
    : subject_(subject) {
  for (const Argument& argument : invocation.arguments) {
    params_.push_back({argument.name.c_str(), argument.text.c_str(), argument.integer,
                       std::bit_cast<float>(argument.real_bits)});
  }
  for (const Placement& place : invocation.tensors) {
    tensors_.push_back({place.name.c_str(), place.format.c_str(), nullptr, place.batch, place.rows,
                        place.cols, place.pitch});
    lb_view& view = views_.emplace_back();
    set_dimensions(place.view, place.cols, view);
    if (place.in_place_of) view.in_place_of = invocation.tensors[*place.in_place_of].name.c_str();
  }
  for (const LargeTensor& large : invocation.large_tensors) {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (invocation.owner_of(i) != large.tensor) continue;
      lb_tensor& tensor = tensors_[i];
      tensor = {tensor.name, tensor.format, nullptr, large.batch, large.rows, large.cols, large.pitch};
      set_dimensions(large.view, large.cols, views_[i]);
    }
  }
  call_.op = invocation.op.c_str();
  call_.params = params_.data();
  call_.param_count = params_.size();
  call_.tensors = tensors_.data();
  call_.tensor_count = tensors_.size();
  call_.views = views_.data();
  call_.stream = stream;
  call_.schedule = invocation.schedule;
  call_.harness = &outcome_;
  call_.explain = [](const lb_call* call, const char* message) {
    take_reason(message == nullptr ? "" : printable(message), outcome_of(call));
  };
  call_.launched = [](const lb_call* call, const char* variant, std::uint64_t blocks) {
    show_progress();
    Outcome& outcome = outcome_of(call);
    if (variant != nullptr) outcome.variants.insert(variant);
    outcome.most_blocks = std::max(outcome.most_blocks, blocks);
  };
  call_.omit = [](const lb_call* call, const char* output) {
    outcome_of(call).omitted.insert(output == nullptr ? "" : printable(output));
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
    take_reason("no reason given", outcome_);
  return outcome_;
}

PluginSubject::PluginSubject(const lb_subject& subject)
    : subject_(subject),
      device_(device_of(subject)),
      // A borrowed device is one of ours, however old the subject is.
      launcher_(device_, subject.device != nullptr ? subject.abi_version : LB_ABI_VERSION),
      caveat_(reinterpret_cast<decltype(&lb_caveat)>(export_of(subject, "lb_caveat"))),
      latest_trace_(reinterpret_cast<decltype(&lb_latest_trace)>(export_of(subject, "lb_latest_trace"))) {
  info_.name = subject.name;
  info_.device = device_.description();
  const auto has = [&](unsigned flag) { return (subject.flags & flag) != 0; };
  info_.all_parameters = has(LB_SUBJECT_ALL_PARAMETERS);
  info_.added_parameters = has(LB_SUBJECT_ADDED_PARAMETERS);
  info_.abilities = {.large_tensors = true,
                     .late_inputs = launcher_.can(Launch::late_inputs),
                     .graphs = launcher_.can(Launch::graph) && !has(LB_SUBJECT_NO_GRAPHS),
                     .repeatable = has(LB_SUBJECT_REPEATABLE),
                     .batch_invariant = has(LB_SUBJECT_BATCH_INVARIANT),
                     .strides = has(LB_SUBJECT_STRIDES) && (subject.abi_version & 0xFFFFU) >= 1};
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
  for (const Placement& place : invocation.tensors) {
    if (info_.abilities.strides || place.view.is_rows()) continue;
    outcome.status = Outcome::Status::unsupported;
    outcome.message = place.name + " does not lie in rows, and the subject has not set LB_SUBJECT_STRIDES";
    return outcome;
  }
  try {
    outcome = transfer_and_run(invocation, arena);
    for (std::size_t i = 0; caveat_ != nullptr && i < kMostCaveats && caveat_(i) != nullptr; ++i)
      outcome.caveats.insert(printable(caveat_(i)));
    if (latest_trace_ != nullptr) take_trace(latest_trace_(), outcome);
  } catch (const DeviceFault& fault) {
    outcome.status = Outcome::Status::fault;
    take_reason(fault.what(), outcome);
  } catch (const NoRoom& reason) {
    outcome.status = Outcome::Status::unsupported;
    outcome.message = reason.what();
  }
  outcome.seconds = watch.seconds();
  return outcome;
}

void PluginSubject::set_large_tensors(const Invocation& invocation, Arena arena, BoundCall& call,
                                      std::vector<Transfer>& transfers) {
  if (!large_memory_) large_memory_.emplace();
  const std::vector<std::uint8_t*> firsts = large_memory_->lay_out(device_, invocation, arena, transfers);
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    const std::size_t large = invocation.large_tensors[i].tensor;
    for (std::size_t tensor = 0; tensor < invocation.tensors.size(); ++tensor) {
      if (invocation.owner_of(tensor) == large) call.set_data(tensor, firsts[i]);
    }
  }
}

Outcome PluginSubject::transfer_and_run(const Invocation& invocation, Arena arena) {
  std::vector<Transfer> transfers;
  std::vector<Device::Buffer> exact_buffers;
  BoundCall call(subject_, invocation, device_.stream());
  if (invocation.exact_allocations) {
    std::map<int64_t, std::uint8_t*> firsts;  // By place in the arena, which two tensors may share.
    for (std::size_t i = 0; i < invocation.tensors.size(); ++i) {
      const Placement& place = invocation.tensors[i];
      if (!firsts.contains(place.begin)) {
        const int64_t lead = place.begin % 256;
        const int64_t bytes = lead + place.end - place.begin;
        transfers.push_back(
            {exact_buffers.emplace_back(device_.allocate(bytes)).get(), &arena[place.begin - lead], bytes});
        firsts[place.begin] = transfers.back().device + lead;
      }
      call.set_data(i, firsts[place.begin]);
    }
  } else if (device_.is_host()) {
    call.set_arena(invocation, arena.data());
  } else {
    transfers.push_back(
        {device_arena_.at_least(device_, invocation.arena_bytes), arena.data(), invocation.arena_bytes});
    call.set_arena(invocation, transfers.back().device);
  }
  if (invocation.large_tensors.empty()) {
    large_memory_.reset();
  } else {
    set_large_tensors(invocation, arena, call, transfers);
  }

  // Scratch space is poisoned and followed by a guard, unless a memory checker is to do both jobs.
  std::vector<std::uint8_t> scratch_image;
  if (call.scratch_bytes() > 0 && invocation.exact_allocations) {
    call.set_scratch(exact_buffers.emplace_back(device_.allocate(call.scratch_bytes())).get());
  } else if (call.scratch_bytes() > 0) {
    const int64_t bytes = call.scratch_bytes() + kScratchGuardBytes;
    std::uint8_t* scratch = nullptr;
    try {
      scratch = scratch_.at_least(device_, bytes);
    } catch (const Error&) {
      if (!large_memory_) throw;
      throw NoRoom(kTooLittleMemory);
    }
    scratch_image.assign(std::min(bytes, kMostScratchPoisoned), invocation.scratch_poison);
    transfers.push_back(
        {scratch + bytes - scratch_image.size(), scratch_image.data(), std::ssize(scratch_image)});
    call.set_scratch(scratch);
  }

  Outcome outcome = launcher_.run(invocation.launch, transfers, [&] { return call.run(); });
  if (outcome.status == Outcome::Status::ok && !scratch_image.empty() &&
      std::count(scratch_image.end() - kScratchGuardBytes, scratch_image.end(), invocation.scratch_poison) <
          kScratchGuardBytes) {
    outcome.status = Outcome::Status::error;
    outcome.explain("scratch overrun",
                    text("it wrote past the {} bytes that it asked for", call.scratch_bytes()));
  }
  return outcome;
}

}  // namespace lastbit
