#include "harness/run_json.h"

#include "harness/text.h"

namespace lastbit {
namespace {

// Each tally is an array by value, with null where a value cannot occur.
Json reach_to_json(const Reach& reach) {
  Json json;
  for (const Reach::Part& part : Reach::kParts) {
    for (const auto& [name, tally] : reach.*part.tallies) {
      for (const auto& [value, cases] : tally) json[part.name][name][value] = cases;
    }
  }
  return json;
}

Reach reach_from_json(const JsonView& json) {
  Reach reach;
  for (const Reach::Part& part : Reach::kParts) {
    if (json.raw().is_null() || !json.has(part.name)) continue;
    for (const auto& [name, tally] : json[part.name].members()) {
      const std::vector<JsonView> counts = tally.elements();
      for (int value = 0; value < std::ssize(counts); ++value) {
        if (!counts[value].raw().is_null()) (reach.*part.tallies)[name][value] = counts[value].count();
      }
    }
  }
  return reach;
}

Shape shape_from_json(const JsonView& json) {
  const std::vector<JsonView> dims = json.elements();
  if (dims.size() == 1) return Shape::of(dims[0].count());
  if (dims.size() == 2) return Shape::of(dims[0].count(), dims[1].count());
  if (dims.size() != 3) fail("{} must have 1 to 3 extents", json.place());
  return Shape::of(dims[0].count(), dims[1].count(), dims[2].count());
}

}  // namespace

Json to_json(const Run& run) {
  Json ranges = Json::object();
  for (const auto& [name, share] : run.tightness)
    ranges[name] = {{"elements", share.elements}, {"pinned", share.pinned}};
  return {{"op", run.op},
          {"backend", run.backend},
          {"device", run.device},
          {"source", run.source},
          {"status", status_name(run.status())},
          {"passed", run.passed},
          {"failed", run.failed},
          {"known_failures", run.known_failures},
          {"remarks", run.remarks},
          {"refused", run.refused()},
          {"refusals", run.refusals},
          {"input_elements", run.input_elements},
          {"output_elements", run.output_elements},
          {"open_elements", run.open_elements},
          {"ranges", ranges},
          {"largest", run.largest.dims()},
          {"multi_block_cases", run.multi_block_cases ? Json(*run.multi_block_cases) : Json()},
          {"variants_run", run.variants_run},
          {"variants_not_run", run.variants_not_run},
          {"outputs_not_judged", run.outputs_not_judged},
          {"notes", run.notes},
          {"reach", reach_to_json(run.reach)},
          {"reach_of_failures", reach_to_json(run.reach_of_failures)},
          {"stopped_early", run.stopped_early},
          {"seconds", run.seconds}};
}

Run run_from_json(const JsonView& json) {
  Run run;
  run.op = json["op"].string();
  run.backend = json["backend"].string();
  run.device = json["device"].string();
  run.source = json["source"].string();
  run.passed = json["passed"].count();
  run.failed = json["failed"].count();
  for (const auto& [reason, cases] : json["refusals"].members()) run.refusals[reason] = cases.count();
  run.known_failures = json["known_failures"].count();
  for (const auto& [remark, cases] : json["remarks"].members()) run.remarks[remark] = cases.count();
  run.input_elements = json["input_elements"].count();
  run.output_elements = json["output_elements"].count();
  run.open_elements = json["open_elements"].count();
  for (const auto& [name, share] : json["ranges"].members())
    run.tightness[name] = {share["elements"].count(), share["pinned"].count()};
  run.largest = shape_from_json(json["largest"]);
  if (!json["multi_block_cases"].raw().is_null()) run.multi_block_cases = json["multi_block_cases"].count();
  run.variants_run = strings_of<std::set<std::string>>(json["variants_run"]);
  run.variants_not_run = strings_of<std::set<std::string>>(json["variants_not_run"]);
  run.outputs_not_judged = strings_of<std::set<std::string>>(json["outputs_not_judged"]);
  run.notes = strings_of<std::vector<std::string>>(json["notes"]);
  run.reach = reach_from_json(json["reach"]);
  if (json.has("reach_of_failures")) run.reach_of_failures = reach_from_json(json["reach_of_failures"]);
  run.stopped_early = json["stopped_early"].string();
  if (!json["seconds"].raw().is_number()) fail("{} must be a number", json["seconds"].place());
  run.seconds = json["seconds"].raw().get<double>();
  return run;
}

}  // namespace lastbit
