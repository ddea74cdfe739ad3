// The report as one page, which needs no script and no other file (docs/reference/reports.md).
#pragma once

#include "harness/report/markup.h"
#include "harness/report/report.h"

namespace lastbit {

// `release` and `command` say what made the report.
std::string to_html(const Report& report, std::string_view release, std::string_view command);

// The first wrong element, expected over actual. Empty, like the next, for a failure with no map.
Markup draw_bits(const Failure& failure);
Markup draw_maps(const Failure& failure);

}  // namespace lastbit
