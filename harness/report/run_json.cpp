#include "harness/report/run_json.h"

#include "harness/base/text.h"
#include "harness/judge/wrong_map.h"

namespace lastbit {
namespace {

// Each tally is an array by value, with null where a value cannot occur.
Json edges_to_json(const EdgeCoverage& edges) {
  Json json;
  for (const EdgeCoverage::Part& part : EdgeCoverage::kParts) {
    for (const auto& [name, tally] : edges.*part.tallies) {
      for (const auto& [value, cases] : tally) json[part.name][name][value] = cases;
    }
  }
  return json;
}

EdgeCoverage edges_from_json(const JsonView& json) {
  EdgeCoverage edges;
  for (const EdgeCoverage::Part& part : EdgeCoverage::kParts) {
    if (json.raw().is_null() || !json.has(part.name)) continue;
    for (const auto& [name, tally] : json[part.name].members()) {
      const std::vector<JsonView> counts = tally.elements();
      if (part.tallies == &EdgeCoverage::value_classes && counts.size() > EdgeCoverage::kClassNames.size())
        fail("{} has more classes than this lastbit knows", tally.place());
      for (int value = 0; value < std::ssize(counts); ++value) {
        if (!counts[value].raw().is_null()) (edges.*part.tallies)[name][value] = counts[value].count();
      }
    }
  }
  return edges;
}

Shape shape_from_json(const JsonView& json) {
  std::vector<int64_t> dims;
  for (const JsonView& extent : json.elements()) dims.push_back(extent.count());
  if (dims.empty() || dims.size() > kMaxRank) fail("{} must have 1 to {} extents", json.place(), kMaxRank);
  return Shape::from_dims(dims);
}

Json map_to_json(const SharedMap& map) {
  if (!map) return {};
  const auto [line, col, expected, actual] = map->first;
  return {{"tensor", map->tensor},
          {"format", map->format->name},
          {"shape", map->shape.dims()},
          {"block", map->block.dims()},
          {"first", {{"line", line}, {"col", col}, {"expected", expected}, {"actual", actual}}},
          {"wrong", map->wrong},
          {"cells", map->cells}};
}

Shape drawable_shape(const JsonView& json) {
  const Shape shape = shape_from_json(json);
  double elements = 1;
  for (const int64_t extent : shape.dims()) elements *= static_cast<double>(extent);
  if (elements < 1 || elements > 0x1p56) fail("{} must have from 1 to 2^56 elements", json.place());
  return shape;
}

SharedMap map_from_json(const JsonView& json) {
  if (json.raw().is_null()) return nullptr;
  const Format* format = find_format(json["format"].string());
  if (format == nullptr) fail("{} is unknown to this lastbit", json["format"].place());
  const Shape shape = drawable_shape(json["shape"]);
  const JsonView first = json["first"];
  const auto code = [&](const char* key) {
    return static_cast<Code>(first[key].count(format->storage_mask()));
  };
  WrongMap map{json["tensor"].string(),
               format,
               shape,
               drawable_shape(json["block"]),
               {first["line"].count(shape.lines() - 1), first["col"].count(shape.cols - 1), code("expected"),
                code("actual")},
               json["wrong"].count(shape.elements()),
               strings_of<std::vector<std::string>>(json["cells"])};
  if (!map.has_valid_cells())
    fail("{} must be a picture of {} cells", json["cells"].place(), map.grid().describe());
  return std::make_shared<const WrongMap>(std::move(map));
}

SourceLines lines_from_json(const JsonView& json) {
  SourceLines lines;
  for (const auto& [file, numbers] : json.members()) {
    for (const JsonView& number : numbers.elements())
      lines[file].insert(static_cast<int>(number.count(INT32_MAX)));
  }
  return lines;
}

}  // namespace

Json maps_to_json(const Failure& failure) {
  return {{"case", map_to_json(failure.map)},
          {"first", map_to_json(failure.pattern.first_map)},
          {"clearest", map_to_json(failure.pattern.clearest_map)}};
}

void read_maps(const JsonView& json, Failure& failure) {
  failure.map = map_from_json(json["case"]);
  failure.pattern.first_map = map_from_json(json["first"]);
  failure.pattern.clearest_map = map_from_json(json["clearest"]);
}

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
          {"empty_cases", run.empty_cases},
          {"caveats", run.caveats},
          {"lacks_a_main_part", run.lacks_a_main_part},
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
          {"trace",
           run.trace.is_kept ? Json{{"lines", run.trace.lines}, {"lines_run", run.trace.lines_run}} : Json()},
          {"outputs_not_judged", run.outputs_not_judged},
          {"strides_judged", run.strides_judged},
          {"strides_refused", run.strides_refused},
          {"notes", run.notes},
          {"reach", edges_to_json(run.edges)},
          {"reach_of_failures", edges_to_json(run.edges_of_failures)},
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
  if (json.has("empty_cases")) {  // Release 0.1 wrote none of these.
    run.empty_cases = json["empty_cases"].count();
    run.caveats = strings_of<std::set<std::string>>(json["caveats"]);
    run.lacks_a_main_part = json["lacks_a_main_part"].raw() == true;
  }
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
  if (json.has("strides_judged")) {
    run.strides_judged = strings_of<std::set<std::string>>(json["strides_judged"]);
    run.strides_refused = strings_of<std::set<std::string>>(json["strides_refused"]);
  }
  if (json.has("trace") && !json["trace"].raw().is_null())
    run.trace = {true, lines_from_json(json["trace"]["lines"]), lines_from_json(json["trace"]["lines_run"]),
                 ""};
  run.notes = strings_of<std::vector<std::string>>(json["notes"]);
  run.edges = edges_from_json(json["reach"]);
  run.edges_of_failures = edges_from_json(json["reach_of_failures"]);
  run.stopped_early = json["stopped_early"].string();
  if (!json["seconds"].raw().is_number()) fail("{} must be a number", json["seconds"].place());
  run.seconds = json["seconds"].raw().get<double>();
  return run;
}

}  // namespace lastbit
