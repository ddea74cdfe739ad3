// Which branches and source lines have run.
#include <algorithm>

#include "findings.h"

namespace lb::ptx {
namespace {

constexpr u32 kNoLine = ~u32{0};

// The author's lines that have code, and which of them each location is.
void list_lines(Program& program) {
  std::vector<bool> has_code(program.locations.size());
  for (const Origin& origin : program.origins) {
    for (u32 at = origin.location; at != Location::kNone && !has_code[at];
         at = program.locations[at].inlined_at)
      has_code[at] = true;
  }
  std::map<u32, std::string_view> authors_files;
  for (const auto& [number, path] : program.syntax->files) {
    if (!is_library_file(path)) authors_files[number] = path;
  }
  std::map<SourceLine, std::vector<u32>> locations_of;
  for (u32 at = 0; at < program.locations.size(); ++at) {
    const Location& location = program.locations[at];
    const auto file = authors_files.find(location.file);
    if (has_code[at] && location.line != 0 && file != authors_files.end()) {
      locations_of[{file->second, static_cast<int>(location.line)}].push_back(at);
    }
  }
  program.line_of_location.assign(program.locations.size(), kNoLine);
  for (const auto& [line, locations] : locations_of) {
    for (const u32 at : locations) program.line_of_location[at] = program.lines.size();
    program.lines.push_back(line);
  }
}

}  // namespace

Coverage coverage_of(Program& program) {
  if (program.line_of_location.size() != program.locations.size()) list_lines(program);
  Coverage coverage;
  std::vector<u8> location_ran(program.locations.size());
  std::vector<u8> line_ran(program.lines.size());
  for (const Instruction& instruction : program.code) {
    if (instruction.is_guarded()) coverage.branches.push_back(instruction.seen);
    // A branch that no lane takes is still a test that ran.
    if ((instruction.seen & (instruction.flow >= Flow::branch ? kRan | kSkipped : kRan)) == 0) continue;
    for (u32 at = program.origins[program.number_of(instruction)].location;
         at != Location::kNone && location_ran[at] == 0; at = program.locations[at].inlined_at) {
      location_ran[at] = 1;
      if (program.line_of_location[at] != kNoLine) line_ran[program.line_of_location[at]] = 1;
    }
  }
  for (std::size_t line = 0; line < line_ran.size(); ++line) {
    (line_ran[line] != 0 ? coverage.lines_run : coverage.lines_not_run).push_back(program.lines[line]);
  }
  return coverage;
}

}  // namespace lb::ptx
