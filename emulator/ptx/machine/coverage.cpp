// Which branches and source lines have run.
#include "findings.h"

namespace lb::ptx {

Coverage coverage_of(const Program& program) {
  Coverage coverage;
  enum State : u8 { unused, not_run, run };
  std::vector<State> locations(program.locations.size(), unused);
  for (const Instruction& instruction : program.code) {
    if (instruction.guard != Instruction::kUnguarded)
      coverage.branches.push_back(instruction.seen & ~kRanInLaunch);
    const State state = (instruction.seen & kRan) != 0 ? run : not_run;
    for (u32 at = program.origins[program.number_of(instruction)].location;
         at != Location::kNone && locations[at] < state; at = program.locations[at].inlined_at) {
      locations[at] = state;
    }
  }
  std::map<u32, std::map<u32, bool>> has_run;  // By file and line.
  for (std::size_t at = 0; at < locations.size(); ++at) {
    const Location& location = program.locations[at];
    if (locations[at] != unused && location.line != 0)
      has_run[location.file][location.line] |= locations[at] == run;
  }
  std::map<SourceLine, bool> lines;
  for (const auto& [number, of_file] : has_run) {
    const auto file = program.syntax->files.find(number);
    if (file == program.syntax->files.end() || is_library_file(file->second)) continue;
    for (const auto& [line, ran] : of_file) lines[{file->second, static_cast<int>(line)}] |= ran;
  }
  for (const auto& [line, ran] : lines) (ran ? coverage.lines_run : coverage.lines_not_run).push_back(line);
  return coverage;
}

}  // namespace lb::ptx
