// One run as JSON, which is part of the report's format (docs/reference/reports.md), and a failure's maps.
#pragma once

#include "harness/base/json.h"
#include "harness/report/report.h"

namespace lastbit {

Json to_json(const Run& run);
Run run_from_json(const JsonView& json);

Json maps_to_json(const Failure& failure);
void read_maps(const JsonView& json, Failure& failure);

// An array of strings.
template <class Container>
Container strings_of(const JsonView& array) {
  Container strings;
  for (const JsonView& element : array.elements()) strings.insert(strings.end(), element.string());
  return strings;
}

}  // namespace lastbit
