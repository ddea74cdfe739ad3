#include "fuzz/record.h"

#include <algorithm>
#include <chrono>

#include "fuzz/stored_json.h"
#include "harness/campaign/case_origin.h"
#include "harness/campaign/marks.h"

namespace lastbit::fuzz {
namespace {

constexpr const char* kFormat = "lastbit-fuzz-finding";
constexpr int kVersion = 2;

bool flag(const JsonView& json) {
  if (!json.raw().is_boolean()) fail("{} must be true or false", json.place());
  return json.raw().get<bool>();
}

Json state_to_json(const SubjectState& state) {
  return {{"backend", state.backend},   {"plugin", state.plugin},
          {"location", state.location}, {"kind", Failure{state.kind}.kind_name()},
          {"failed", state.failed},     {"cleared", state.cleared},
          {"passes", state.passes}};
}

SubjectState state_from_json(const JsonView& json) {
  return {json["backend"].string(),  json["plugin"].string(),
          json["location"].string(), kind_named(json["kind"].string()),
          json["failed"].count(),    json["cleared"].count(),
          json["passes"].count()};
}

// Version 1 has one state for all subjects.
std::vector<SubjectState> states_of_version_1(const JsonView& json, const Record& record) {
  std::vector<SubjectState> states;
  for (const JsonView& subject : json["subjects"].elements())
    states.push_back({subject["backend"].string(), subject["plugin"].string()});
  if (states.empty()) states.emplace_back();
  for (SubjectState& state : states) {
    state.kind = record.failure.kind;
    state.failed = std::max<int64_t>(record.updated, 1);
    state.cleared = flag(json["fixed"]) ? state.failed : 0;
  }
  return states;
}

SubjectState& find_or_add(std::vector<SubjectState>& states, const SubjectState& like) {
  const auto found =
      std::ranges::find_if(states, [&](const SubjectState& state) { return state.has_key_of(like); });
  return found != states.end() ? *found : states.emplace_back(like);
}

}  // namespace

int64_t milliseconds_now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

bool Record::is_open() const { return std::ranges::any_of(states, &SubjectState::is_open); }

bool Record::is_open_on(const SubjectInfo& subject) const {
  return std::ranges::any_of(
      states, [&](const SubjectState& state) { return state.is_open() && state.is_on(subject); });
}

std::vector<SubjectInfo> Record::unmarked_subjects() const {
  std::vector<SubjectInfo> subjects;
  for (const SubjectState& state : states) {
    const SubjectInfo subject = state.subject();
    const bool is_marked =
        mark && (subject.name.empty() || (applies(*mark, subject) && applies(*mark, Failure{state.kind})));
    if (state.is_open() && !is_marked) subjects.push_back(subject);
  }
  return subjects;
}

void Record::fail_on(const SubjectInfo& subject, Failure::Kind kind) {
  clear_on(subject);  // Under its earlier paths.
  SubjectState& state = find_or_add(states, SubjectState::on(subject));
  state.kind = kind;
  state.failed = std::max(milliseconds_now(), state.cleared + 1);
  state.passes = 0;
}

void Record::clear_on(const SubjectInfo& subject) {
  for (SubjectState& state : states) {
    if (state.is_on(subject)) state.cleared = std::max(state.cleared, state.failed);
  }
}

void Record::join(const Record& other) {
  const bool is_older = updated < other.updated;
  const Record& older = is_older ? *this : other;
  // A bug that has come back is new again.
  merged = (is_older ? other.merged : merged) || (older.merged && older.is_open());
  const int64_t calls = std::max(failure.calls, other.failure.calls);
  if (is_older) {
    failure = other.failure;
    origin = other.origin;
    caveat = other.caveat;
    shrunk = other.shrunk;
    updated = other.updated;
  }
  failure.calls = calls;
  for (const SubjectState& state : other.states) find_or_add(states, state).join(state);
  kernels.insert(other.kernels.begin(), other.kernels.end());
  if (digest.empty()) digest = other.digest;
  keep |= other.keep;
  for (const auto& [name, time] : other.shrunk_from) shrunk_from[name] = std::max(shrunk_from[name], time);
  if (other.mark_changed > mark_changed) {
    mark_digest = other.mark_digest;
    mark_changed = other.mark_changed;
  }
}

std::string to_json(const Record& record) {
  const Failure& failure = record.failure;
  Json subjects = Json::array();
  for (const SubjectState& state : record.states) subjects.push_back(state_to_json(state));
  Json json = new_stored(kFormat, kVersion);
  json.update(failure_to_json(failure));
  json.update({{"calls", failure.calls},
               {"origin", record.origin},
               {"caveat", record.caveat},
               {"subjects", subjects},
               {"kernels", record.kernels},
               {"shrunk", record.shrunk},
               {"merged", record.merged},
               {"updated", record.updated},
               {"digest", record.digest},
               {"keep", record.keep},
               {"shrunk_from", record.shrunk_from},
               {"mark_digest", record.mark_digest},
               {"mark_changed", record.mark_changed}});
  return dump_json(json);
}

void read_record(std::string_view json, Record& record) {
  const Json parsed = parse_json(json);
  const JsonView view = open_stored(parsed, kFormat, kVersion);
  record.failure = failure_from_json(view);
  record.origin = view["origin"].string();
  record.kernels = strings_of<std::set<std::string>>(view["kernels"]);
  record.shrunk = flag(view["shrunk"]);
  record.merged = flag(view["merged"]);
  record.updated = view["updated"].count();
  if (view["version"].count() == 1) {
    record.states = states_of_version_1(view, record);
    record.caveat = take_caveat(record.origin);
    return;
  }
  record.caveat = view["caveat"].string();
  record.failure.calls = view["calls"].count();
  record.states.clear();
  for (const JsonView& subject : view["subjects"].elements())
    record.states.push_back(state_from_json(subject));
  record.digest = view["digest"].string();
  record.keep = flag(view["keep"]);
  for (const auto& [name, time] : view["shrunk_from"].members()) record.shrunk_from[name] = time.count();
  record.mark_digest = view["mark_digest"].string();
  record.mark_changed = view["mark_changed"].count();
}

}  // namespace lastbit::fuzz
