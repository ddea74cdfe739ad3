#include "device.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "lastbit/hazards.h"
#include "memory.h"
#include "trace.h"

namespace lb::ptx {
namespace {

// What is known of the running call, and afterwards of the latest.
struct CallRecord {
  Result failure;
  Trace trace;
  std::vector<std::string> caveats;
};

std::optional<CallRecord> record;
CallMemory* running = nullptr;

// The command line's --allow.
bool is_allowed(emu::Hazard hazard) {
  const char* given = std::getenv("LASTBIT_ALLOW");
  const std::string name(emu::kHazardNames.at(static_cast<std::size_t>(hazard)));
  return given != nullptr && ("," + std::string(given) + ",").find("," + name + ",") != std::string::npos;
}

void fail_call(const Result& failure) {
  if (running != nullptr && !call_has_failed()) record->failure = failure;
}

void record_launch(const Outcome& outcome, bool may_fuse) {
  if (outcome.could_fuse && may_fuse) {
    const SourceLine& at = outcome.fusion;
    const std::string place =
        std::string(at.file.substr(at.file.rfind('/') + 1)) + ":" + std::to_string(at.line);
    record->trace.leave_open("whether ptxas fuses a multiplication and an addition" +
                             (at.file.empty() ? "" : " at " + place));
  }
  if (outcome.tolerated_race) add_caveat("a race was allowed");
  if (outcome.tolerated_unwritten_read) add_caveat("a read of unwritten memory was allowed");
}

Result execute(const std::shared_ptr<Module>& module, const Kernel& kernel, Launch launch, bool may_fuse) {
  std::vector<Region> regions = device_regions();
  for (const Region& region : launch.regions) {
    if (running == nullptr || !running->has_a_tensor_in(region)) regions.push_back(region);
  }
  launch.regions = regions;
  launch.allow_races = is_allowed(emu::Hazard::race);
  launch.allow_unwritten_reads = is_allowed(emu::Hazard::unwritten_read);
  launch.fuse = may_fuse;
  if (running != nullptr) {
    const lb_call* call = &running->call();
    launch.schedule = call->schedule & ~LB_SCHEDULE_OTHER_CHOICE;
    if (launch.schedule != call->schedule) launch.fuse = false;
    launch.on_progress = [call] { call->launched(call, nullptr, 0); };
    call->launched(call, nullptr, launch.grid.count());
  }

  const Outcome outcome = module->launch(kernel, launch);
  std::fputs(outcome.printed.c_str(), stdout);
  if (running != nullptr) {
    record->trace.add_launch(module, kernel);
    record_launch(outcome, may_fuse);
  }
  return {outcome.fault == Fault::none ? Result::Status::ok : Result::Status::fault, outcome.message};
}

lb_result run_on(CallMemory& memory, decltype(lb_subject::run) run, const lb_subject* self) {
  static char stream;
  lb_call& call = memory.call();
  call.stream = &stream;
  record.emplace();
  take_host_access();
  struct Running {
    explicit Running(CallMemory& of) { running = &of; }
    ~Running() { running = nullptr; }
  };
  const Running scope(memory);
  const lb_result result = run(self, &call);
  if (const std::optional<std::string> access = take_host_access()) raise_fault(*access);
  record->trace.finish();
  if (!call_has_failed()) return result;
  call.explain(&call, record->failure.message.c_str());
  return record->failure.status == Result::Status::refused ? LB_RESULT_UNSUPPORTED : LB_RESULT_ERROR;
}

}  // namespace

Result launch(const std::shared_ptr<Module>& module, const Kernel& kernel, Launch launch, bool may_fuse) {
  if (const std::optional<std::string> access = take_host_access()) raise_fault(*access);
  if (call_has_failed()) return record->failure;
  Result result;
  try {
    result = execute(module, kernel, std::move(launch), may_fuse);
  } catch (const Refusal& refusal) {
    result = {Result::Status::refused, refusal.what()};
  }
  if (result.status != Result::Status::ok) fail_call(result);
  return result;
}

void raise_fault(const std::string& message) { fail_call({Result::Status::fault, message}); }

void refuse(const std::string& reason) { fail_call({Result::Status::refused, reason}); }

bool call_has_failed() { return running != nullptr && record->failure.status != Result::Status::ok; }

void add_caveat(const std::string& text) {
  if (running != nullptr && std::ranges::count(record->caveats, text) == 0) record->caveats.push_back(text);
}

lb_result run_call(decltype(lb_subject::run) run, const lb_subject* self, const lb_call* call) {
  CallMemory memory(*call, true);
  return run_on(memory, run, self);
}

lb_result run_call_in_place(decltype(lb_subject::run) run, const lb_subject* self, const lb_call* call) {
  CallMemory memory(*call, false);
  return run_on(memory, run, self);
}

}  // namespace lb::ptx

// The harness looks for these two in a plugin, and so in the libraries that it links.
const lb_trace* lb_latest_trace() { return lb::ptx::record ? &lb::ptx::record->trace.get() : nullptr; }

const char* lb_caveat(size_t index) {
  const auto& record = lb::ptx::record;
  return record && index < record->caveats.size() ? record->caveats[index].c_str() : nullptr;
}
