// One report from those of several Python kernels, which may have run in other processes.
#pragma once

#include "harness/report/report.h"

namespace lastbit::fuzz {

// For another process of the same release. Unlike the report's JSON, it keeps what a page draws.
std::string pack(const Report& report);
Report unpack(std::string_view packed);

// `place` tells apart kernels of one name, as a test's name does. A part with no run makes the whole no pass.
void add_part(Report& whole, Report part, const std::string& place);

}  // namespace lastbit::fuzz
